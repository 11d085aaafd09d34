"""Adding, changing and removing a model in the host document, for the pages and the commands alike."""

import copy
import itertools
import re

from runs.config import policy
from runs.kernel.documents.host import Credential, Host, Model, check_host, default_alias
from runs.kernel.documents.parsing import Fault, validate
from runs.kernel.errors import Refusal
from runs.kernel.providers.target import Target
from runs.kernel.text import Json, suggestion
from runs.models import Bundle, HostPolicy

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class ModelEdit:
    """A draft of the policy in force. Stored secrets are placeholders in it. A change raises `Fault`."""

    def __init__(self) -> None:
        self.revision = policy.revision()
        self.host = check_host(policy.export(self.revision))

    def find(self, alias: str) -> Model:
        if alias not in self.host.models:
            known = suggestion(alias, self.host.models)
            raise Refusal("application/model_unavailable", f"No model called {alias:.80} is installed{known}.", 404)
        return self.host.models[alias]

    def entry(self, alias: str) -> Json:
        """The model as the document has it."""
        return self.find(alias).model_dump(exclude_unset=True)

    def key_source(self, alias: str) -> Json | None:
        name = self.find(alias).credential
        return self.host.credentials[name].model_dump(exclude_none=True) if name else None

    def add(self, alias: str, entry: Json, key_source: Json | None) -> None:
        if alias in self.host.install:
            raise Fault(["install", alias], f"{alias} is installed already; choose another alias")
        self.put(alias, entry, key_source)

    def put(self, alias: str, entry: Json, key_source: Json | None) -> None:
        """`key_source` is a credential's table. The placeholder in it keeps the key stored for this model."""
        document, former = self.host.document(), self.host.models.get(alias)
        self._check_key_source(alias, entry, key_source)
        entry = {key: value for key, value in entry.items() if key != "credential"}
        if former and key_source == self.key_source(alias):
            credential = former.credential
        else:
            self._drop_own_credential(document, alias)
            credential = _add_credential(document, alias, key_source) if key_source else None
        # A lone model is the default without saying so, and must stay that once it has company.
        if (default := default_alias(self.host.models)) and default != alias:
            document["install"][default]["default"] = not entry.get("default")
        document["install"][alias] = entry | ({"credential": credential} if credential else {})
        self.host = check_host(document)

    def make_default(self, alias: str) -> None:
        self.put(alias, self.entry(alias) | {"default": True}, self.key_source(alias))

    def remove(self, alias: str) -> None:
        self.find(alias)
        document = self.host.document()
        self._drop_own_credential(document, alias)
        del document["install"][alias]
        self.host = check_host(document)

    def refuse_if_changed(self, alias: str, since: int) -> None:
        """Saves that left this model and its key alone are no conflict: the draft has them already."""
        if _stored(policy.revision(since), alias) != _stored(self.revision, alias):
            raise policy.StaleEdit

    def save(self, by: str, note: str) -> None:
        policy.save(self.host, by, based_on=self.revision.number, note=note)

    def with_secrets(self) -> Host:
        """The draft, fit to be probed."""
        stored = policy.host_of(self.revision).credentials
        credentials = {
            name: stored[name] if credential.literal == policy.PLACEHOLDER else credential
            for name, credential in self.host.credentials.items()
        }
        return check_host(self.host.document() | {"credentials": credentials})

    def _check_key_source(self, alias: str, entry: Json, source: Json | None) -> None:
        path, source = ["install", alias, "credential"], source or {}
        if "env" in source and not _VARIABLE.fullmatch(source["env"]):
            raise Fault(path, "must be the name of a variable, such as OPENAI_API_KEY, and not the key itself")
        if source.get("literal") != policy.PLACEHOLDER:
            return
        if alias not in self.host.models or self.key_source(alias) != source:
            raise Fault(path, "paste the key, or choose another source for it")
        try:
            model = validate(Model, entry)
        except Fault as fault:
            raise Fault(["install", alias, *fault.path], fault.problem) from None
        if (was := address_of(self.find(alias))) != (now := address_of(model)):
            raise Fault(path, f"the stored key is for {was}; to send a key to {now}, paste it again")

    def _drop_own_credential(self, document: Json, alias: str) -> None:
        name = self.host.models[alias].credential if alias in self.host.models else None
        if name and users_of(self.host, name) == [alias]:
            del document["credentials"][name]


def address_of(model: Model) -> str:
    return Target(model, None, None).address


def credential_of(host: Host, alias: str) -> Credential | None:
    return host.credentials.get(host.models[alias].credential or "")


def users_of(host: Host, credential: str) -> list[str]:
    return [
        *(alias for alias, model in host.models.items() if model.credential == credential),
        *(alias for alias, server in host.tool_servers.items() if credential in server.transport.credentials),
    ]


def alias_for(model: str) -> str:
    """The name in `provider:name`, as far as an alias can spell it."""
    name = model.partition(":")[2].rpartition("/")[2]
    return re.sub(r"[^A-Za-z0-9._]+", "-", name).strip("-._")[:64] or "model"


def priced(entry: Json, prices: Json) -> Json:
    """`entry` with these prices for its tariff, or with no tariff."""
    entry = copy.deepcopy(entry)
    entry.pop("reservation_tariff", None)
    if prices := {name: price for name, price in prices.items() if price is not None}:
        entry["reservation_tariff"] = {"currency": "USD"} | prices
        entry.setdefault("usage_guarantees", {})["cost_currency"] = "USD"
    return entry


def bundles_naming(alias: str) -> list[str]:
    names = []
    for row in Bundle.objects.select_related("current"):
        try:
            if row.current.load().manifest.runtime.model == alias:
                names.append(row.name)
        except Refusal:
            continue  # It cannot run with any model.
    return names


def _add_credential(document: Json, alias: str, source: Json) -> str:
    credentials = document.setdefault("credentials", {})
    names = (f"{alias[:50]}-key{number if number > 1 else ''}" for number in itertools.count(1))
    credentials[name := next(name for name in names if name not in credentials)] = source
    return name


def _stored(revision: HostPolicy, alias: str) -> tuple[Model, Credential | None] | None:
    """With its secret, which is encrypted differently each time."""
    host = policy.host_of(revision)
    return (host.models[alias], credential_of(host, alias)) if alias in host.models else None
