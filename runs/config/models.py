"""Adding, changing and removing a model in the host document, for the pages and the commands alike."""

import copy
import re

from runs.config.cost_ceiling import FIRST_CEILING_MICROUSD, calls_for_ceiling, ceiling_of
from runs.config.edit import HostEdit, KeySources
from runs.config.stray_keys import hide_keys
from runs.kernel.documents.host import Credential, Host, Model, check_host, default_alias
from runs.kernel.errors import Refusal
from runs.kernel.record.ledger import COST
from runs.kernel.text import Json, suggestion
from runs.models import Bundle

PRICES = ("input_per_million", "output_per_million", "cached_input_per_million", "cache_write_per_million")


class ModelEdit(HostEdit):
    def find(self, alias: str) -> Model:
        if alias not in self.host.models:
            known = suggestion(alias, self.host.models)
            raise Refusal(
                "application/model_unavailable", f"No model called {hide_keys(alias):.80} is installed{known}.", 404
            )
        return self.host.models[alias]

    def put(self, alias: str, entry: Json, sources: KeySources) -> None:
        """Also sets the first cost ceiling, if this is the model that calls for it."""
        self._put_model(alias, entry, sources)
        if not ceiling_of(self.host) and calls_for_ceiling(self.host) and not calls_for_ceiling(self.in_force):
            self.set_ceiling(FIRST_CEILING_MICROUSD)

    def put_with_ceiling(self, alias: str, entry: Json, sources: KeySources, microusd: int | None) -> None:
        """For an operator who has chosen the cost ceiling, or to have none."""
        self.set_ceiling(None)
        self._put_model(alias, entry, sources)
        self.set_ceiling(microusd)

    def set_ceiling(self, microusd: int | None) -> None:
        document = self.host.document()
        document["limits"].pop(COST, None)
        if microusd is not None:
            document["limits"][COST] = microusd
        self.host = check_host(document)

    def make_default(self, alias: str) -> None:
        self.find(alias)
        self._put_model(alias, self.entry(alias) | {"default": True}, self.key_sources(alias))

    def _put_model(self, alias: str, entry: Json, sources: KeySources) -> None:
        document = self.host.document()
        # A lone model is the default without saying so, and must stay that once it has company.
        if (default := default_alias(self.host.models)) and default != alias:
            document["install"][default]["default"] = not entry.get("default")
        self._put(document, alias, {key: value for key, value in entry.items() if key != "credential"}, sources)


def credential_of(host: Host, alias: str) -> Credential | None:
    return host.credentials.get(host.models[alias].credential or "")


def alias_for(model: str) -> str:
    """The name in `provider:name`, as far as an alias can spell it."""
    name = model.partition(":")[2].rpartition("/")[2]
    return re.sub(r"[^A-Za-z0-9._]+", "-", name).strip("-._")[:64] or "model"


def priced(entry: Json, prices: Json, tariffs: list[Json | None]) -> Json:
    """`entry` with these prices, or with no tariff. If one of `tariffs` has just these prices, its tiers come too."""
    entry = copy.deepcopy(entry)
    entry.pop("reservation_tariff", None)
    prices = {name: prices[name] for name in PRICES if prices.get(name) is not None}
    if not prices:
        return entry
    tariff = {"currency": "USD"} | prices
    for known in filter(None, tariffs):
        if known.get("tiers") and all(known.get(name) == prices.get(name) for name in PRICES):
            tariff = known
            break
    entry.setdefault("usage_guarantees", {})["cost_currency"] = "USD"
    return entry | {"reservation_tariff": tariff}


def bundles_naming(alias: str) -> list[str]:
    names = []
    for row in Bundle.objects.select_related("current"):
        try:
            if row.current.load().manifest.runtime.model == alias:
                names.append(row.name)
        except Refusal:
            continue  # It cannot run with any model.
    return names
