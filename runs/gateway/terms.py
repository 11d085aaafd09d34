"""What a tenant may ask of the gateway now. These are read once for each state of the configuration."""

from dataclasses import dataclass, replace

from runs.config import bundles, policy
from runs.config.prepare import PinnedConfig, Prepared, SessionOptions, prepare_recipe, recipe_for
from runs.kernel.documents.host import Model
from runs.kernel.errors import Refusal
from runs.kernel.record.ledger import UNITS
from runs.kernel.terms.terms import Audience
from runs.kernel.text import suggestion
from runs.models import Tenant


@dataclass(frozen=True)
class Offer:
    tenant: str
    is_on: bool
    models: dict[str, Model]
    has_budget: bool = False
    has_ceiling: bool = False

    def alias_of(self, name: str) -> str:
        if name in self.models:
            return name
        named = [alias for alias, model in self.models.items() if name in (model.name, model.model)]
        if not named:
            known = suggestion(name, self.models) or f" (known: {', '.join(self.models) or 'none'})"
            message = f"No model called {name:.80} is open to {self.tenant}{known}."
            raise Refusal("application/model_unavailable", message, 404, key="model")
        return max(named, key=lambda alias: self.models[alias].default)


def offer_to(name: str) -> Offer:
    tenant, host = Tenant.objects.get(id=name), policy.host_in_force()
    has_budget = tenant.daily_microusd is not None or tenant.monthly_microusd is not None
    has_ceiling = any(host.limits.get(limit) is not None for limit in UNITS)
    return Offer(name, tenant.gateway, Audience(name).models(host), has_budget, has_ceiling)


def recipe(tenant: str, alias: str) -> PinnedConfig:
    """The bundle needs no install. The model is only the default, since a run's later calls may name others."""
    choice = SessionOptions(tenant, bundles.GATEWAY, version=bundles.find(bundles.GATEWAY).current_id)
    return replace(recipe_for(choice), default_model=alias)


def prepare(tenant: str, alias: str) -> Prepared:
    try:
        return prepare_recipe(recipe(tenant, alias))
    except Refusal as refusal:
        raise replace(refusal, message=f"The bundle {bundles.GATEWAY} cannot run: {refusal.message}") from None
