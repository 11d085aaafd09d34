"""What the pages and the commands say about installed models, and how they probe one."""

from dataclasses import dataclass

from runs.config import policy
from runs.config.edit import recipient_of
from runs.config.hazards import is_missing, source_in_words
from runs.config.models import credential_of
from runs.config.stray_keys import hide_keys
from runs.kernel.documents.host import Credential, Host, Model, default_alias
from runs.kernel.limits.units import dollars
from runs.kernel.probe import Report, probe_model
from runs.kernel.providers.advice import Advice, warnings_about
from runs.kernel.text import Json


@dataclass(frozen=True)
class Facts:
    alias: str
    model: Model
    credential: Credential | None
    is_default: bool

    @property
    def address(self) -> str:
        return hide_keys(recipient_of(self.model))

    @property
    def price(self) -> str:
        tariff = self.model.reservation_tariff
        return price_in_words(tariff.model_dump()) if tariff else "unpriced"

    @property
    def key(self) -> str:
        return source_in_words(self.credential) if self.credential else "none"

    @property
    def key_is_missing(self) -> bool:
        return bool(self.credential and is_missing(self.credential))

    @property
    def advice(self) -> list[Advice]:
        return warnings_about(self.model)

    @property
    def audience(self) -> str:
        return "every tenant" if self.model.tenants is None else ", ".join(self.model.tenants) or "no tenant"


def facts_of(host: Host) -> dict[str, Facts]:
    default = default_alias(host.models)
    return {
        alias: Facts(alias, model, credential_of(host, alias), alias == default) for alias, model in host.models.items()
    }


def price_in_words(tariff: Json) -> str:
    """For a million tokens."""
    fresh, output = tariff["input_per_million"], tariff["output_per_million"]
    return f"{dollars(round(fresh * 10**6))} in, {dollars(round(output * 10**6))} out" if fresh or output else "free"


async def probe(host: Host, alias: str) -> Report:
    """`host` has its secrets."""
    model = host.models[alias]
    keyring, credential = policy.keyring_of(host), credential_of(host, alias)
    return await probe_model(alias, model, keyring, credential, model.ceilings.request_timeout_ms)
