"""What a model's form opens with, and what it keeps when another provider is chosen."""

import json

from console.views.host_forms import rows
from console.views.host_forms.form import key_values
from console.views.models.prices import repriced, typed_prices
from runs.config.cost_ceiling import FIRST_CEILING_MICROUSD, calls_for_ceiling, ceiling_of, uncountable
from runs.config.hazards import is_set
from runs.config.models import PRICES, ModelEdit
from runs.kernel.documents.host import default_alias
from runs.kernel.documents.presets import PRESETS
from runs.kernel.limits.units import dollars
from runs.kernel.providers.advice import suggested_names
from runs.kernel.text import Json

TABLES = {"params": ("max_tokens",), "ceilings": ("request_timeout_ms",), "usage_guarantees": ("tokens",)}
_OF_A_PROVIDER = ("name", "base_url", "key_from", "key_env", "key_file", "priced_for", "priced_at", *PRICES)


def first_values(edit: ModelEdit, alias: str | None) -> Json:
    ceiling = _offered_ceiling(edit, alias)
    common = {"based_on": edit.revision.number, "audience": "all", "cost_ceiling": ceiling, "ceiling_shown": ceiling}
    if alias is None:
        provider = next((name for name, preset in PRESETS.items() if is_set(preset.key_variable)), "openai")
        return repriced(common | _usual_key(provider) | {"provider": provider, "shown_for": provider, "tokens": True})
    model, entry, sources = edit.find(alias), edit.entry(alias), edit.key_sources(alias)
    return common | {
        **{key: entry.get(table, {}).get(key) for table, keys in TABLES.items() for key in keys},
        **typed_prices(entry.get("reservation_tariff")),
        **key_values(sources.get((), {}), PRESETS[model.provider].key_variable),
        **rows.values_of(entry.get("headers", {}), ("headers",), sources),
        "provider": model.provider,
        "shown_for": model.provider,
        "name": model.name,
        "base_url": model.base_url,
        "priced_for": model.model,
        "priced_at": model.base_url,
        "context_tokens": model.context_tokens if model.stated_context or model.params.num_ctx else None,
        "default": default_alias(edit.host.models) == alias,
        "audience": "all" if model.tenants is None else "some",
        "tenants": model.tenants,
        "playground": model.playground,
    }


def obstacles_to_a_ceiling(edit: ModelEdit, alias: str | None) -> dict[str, str]:
    """Those that this form cannot mend."""
    return {other: lack for other, lack in uncountable(edit.in_force).items() if other != alias}


def for_provider(values: Json) -> Json:
    """The values once another provider has been clicked. Going back to one brings back what was typed for it."""
    was, now = values.get("shown_for", ""), values.get("provider", "")
    if was == now or now not in PRESETS:
        return values
    aside = set_aside(values)
    if was in PRESETS:
        aside[was] = {name: values.get(name, "") for name in _OF_A_PROVIDER}
    own = aside.pop(now, {})
    if not (own.get("name") or own.get("base_url")):
        own = _usual_key(now) | own | _carried(values, was, now)
    return repriced(values | own | {"shown_for": now, "set_aside": json.dumps(aside)})


def set_aside(values: Json) -> dict[str, Json]:
    """What was typed for each provider that was chosen before. It holds no key."""
    try:
        aside = json.loads(values.get("set_aside") or "{}")
        return {
            provider: {name: str(aside[provider][name]) for name in _OF_A_PROVIDER}
            for provider in PRESETS
            if provider in aside
        }
    except ValueError, LookupError, TypeError:
        return {}


def _carried(values: Json, was: str, now: str) -> Json:
    """What was typed and makes sense for the new provider too."""
    carried = {name: values.get(name, "") for name in ("name", "base_url", "priced_for", "priced_at", *PRICES)}
    if was in PRESETS and carried["name"] in suggested_names(was):
        carried["name"] = ""
    if PRESETS[now].base_url and PRESETS[now].key_variable:
        carried["base_url"] = ""  # Or the key in this provider's usual variable would go to another's address.
    return carried


def _usual_key(provider: str) -> Json:
    variable = PRESETS[provider].key_variable
    if variable is None:
        return {"key_from": "none", "key_env": "", "key_file": ""}
    return {"key_from": "env" if is_set(variable) else "literal", "key_env": variable, "key_file": ""}


def _offered_ceiling(edit: ModelEdit, alias: str | None) -> str:
    if ceiling := ceiling_of(edit.in_force):
        return dollars(ceiling)
    if calls_for_ceiling(edit.in_force) or obstacles_to_a_ceiling(edit, alias):
        return ""
    return dollars(FIRST_CEILING_MICROUSD)
