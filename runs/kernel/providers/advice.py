"""Which models to suggest, and what to warn of in an installed one. All of it is known offline."""

import re
from datetime import UTC, date, datetime
from typing import NamedTuple

from runs.kernel.documents.host import Model, Tariff
from runs.kernel.documents.presets import PRESETS
from runs.kernel.providers.prices import listed_model, listed_models, runs_on_own_machine, suggested_tariff
from runs.kernel.record.prices import prices_for

MOST_SUGGESTIONS = 4
# The names of each provider's general-purpose models. `version` orders those of one `line`.
_GPT = r"gpt-(?P<version>[\d.]+)(?P<line>-[a-z]+)?"
_CLAUDE = r"claude-(?P<line>[a-z]+)-(?P<version>\d([.-]\d)?)"
_FAMILIES = {
    "openai": [_GPT],
    "anthropic": [_CLAUDE],
    "openrouter": [f"openai/{_GPT}", f"anthropic/{_CLAUDE}"],
    "gemini": [r"gemini-(?P<version>[\d.]+)-(?P<line>[a-z]+(-lite)?)"],
    "deepseek": [r"deepseek-v(?P<version>[\d.]+)-(?P<line>[a-z]+)"],
    "groq": [r"openai/gpt-oss-(?P<line>\d+b)(?P<version>)"],
    "bedrock": [rf"global\.anthropic\.{_CLAUDE}"],
}
_UNLISTED = {"ollama": ["qwen3:8b", "llama3.1:8b"]}
# The price list keeps models that are gone. These dates are from OpenAI's page of deprecations and Anthropic's SDK.
_SHUTDOWNS = {
    r"openai:(gpt-5(-mini|-nano|-pro)?|o3(-pro)?)(-\d{4}-\d\d-\d\d)?": date(2026, 12, 11),
    r"anthropic:claude-opus-4-5(-\d{8})?": date(2027, 1, 22),
}


class Advice(NamedTuple):
    detail: str
    hint: str


def suggested_names(provider: str) -> list[str]:
    """The newest model of each line in the newest generation, from the cheapest."""
    names = [*_newest(provider, family) for family in _FAMILIES.get(provider, ())]
    prices = {name: tariff for name in names if (tariff := suggested_tariff(f"{provider}:{name}"))}
    cheapest = sorted(prices, key=lambda name: prices[name]["output_per_million"])
    return cheapest[:MOST_SUGGESTIONS] or _UNLISTED.get(provider, [])


def _newest(provider: str, family: str) -> list[str]:
    found = []
    for model in listed_models(provider):
        parts = re.fullmatch(family, model.id)
        # Models for speech and other special uses have no price for cached input, or no context size.
        is_general = model.context_window and model.get_prices(datetime.now(UTC)).cache_read_mtok is not None
        if parts and is_general and not (model.deprecated or _shutdown_of(f"{provider}:{model.id}")):
            found.append(([int(number) for number in re.findall(r"\d+", parts["version"])], parts["line"], model.id))
    found.sort(key=lambda each: each[0])
    generation = found[-1][0][:1] if found else None
    return list({line: name for version, line, name in found if version[:1] == generation}.values())


def warnings_about(model: Model) -> list[Advice]:
    return [advice for advice in (_about_age(model), _about_price(model)) if advice]


def retirement(model: Model, day: date | None) -> Advice:
    if day is None:
        state = "is deprecated"
    elif day <= datetime.now(UTC).date():
        state = f"was retired on {day}"
    else:
        state = f"will be retired on {day}"
    names = suggested_names(model.provider)
    return Advice(f"{model.name} {state}.", "Choose a current model" + (f", such as {names[0]}." if names else "."))


def _shutdown_of(model: str) -> date | None:
    return next((day for pattern, day in _SHUTDOWNS.items() if re.fullmatch(pattern, model)), None)


def _about_age(model: Model) -> Advice | None:
    day = _shutdown_of(model.model)
    listed = listed_model(model.model)
    return retirement(model, day) if day or (listed and listed.deprecated) else None


def _about_price(model: Model) -> Advice | None:
    stored = prices_for(model)
    if stored is None or runs_on_own_machine(model.model, model.base_url):
        return None
    if PRESETS[model.provider].local and not any(stored.dearest):
        hint = "If it is a paid service, enter its prices on the model's page: until then no cost limit holds it."
        return Advice("Its price is zero, though it does not seem to run on your own machines.", hint)
    service_tier = (model.params.model_extra or {}).get("service_tier")
    tariff = suggested_tariff(model.model, model.base_url, str(service_tier or ""))
    listed = prices_for(model.model_copy(update={"reservation_tariff": Tariff(**tariff)})) if tariff else None
    if tariff is None or listed is None:
        return None
    if any(ours < theirs for ours, theirs in zip(stored.dearest, listed.dearest, strict=True)):
        prices = ", ".join(f"{key} {price:g}" for key, price in tariff.items() if key.endswith("_per_million"))
        hint = "Unless you pay less than that, raise the prices on the model's page: a run can cost more than it shows."
        return Advice(f"Its tariff is below today's list price ({prices}).", hint)
    if listed.tiers and not stored.tiers and stored.dearest[0] == listed.dearest[0]:
        hint = "Save the model again at the list's prices, which adds the cheaper tiers."
        return Advice("Every call is charged at its dearest price, though short prompts or some hours cost less.", hint)
    return None
