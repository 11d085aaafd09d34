"""What the list that ships with genai-prices says of a model. Nothing is fetched, but the first call is slow."""

from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import Any
from urllib.parse import urlsplit

lazy from genai_prices.data_snapshot import get_snapshot
lazy from genai_prices.types import ModelInfo

from runs.kernel.documents.presets import PRESETS
from runs.kernel.providers.addresses import is_private
from runs.kernel.text import Json

_THEIR_PRICES = {
    "input_per_million": ("input_mtok",),
    "output_per_million": ("output_mtok", "output_reasoning_mtok"),
    "cached_input_per_million": ("cache_read_mtok",),
    "cache_write_per_million": ("cache_write_mtok",),
}
_SLOT = timedelta(minutes=30)  # Listed off-peak hours begin and end on the half hour.
_SLOTS_A_DAY = 48


def suggested_tariff(model: str, base_url: str | None = None, service_tier: str | None = None) -> Json | None:
    """A `reservation_tariff` for `provider:name`, if its price is known.

    Where the price depends on the prompt's size or the hour, it has the dearest, and the others as `tiers`.
    """
    if runs_on_own_machine(model, base_url):
        return {"currency": "USD", "input_per_million": 0, "output_per_million": 0}
    listed = listed_model(model)
    if listed is None:
        return None
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    context = {"service_tier": service_tier} if service_tier else None
    # Tomorrow's prices count too, so that a tariff made late in the day is not out of date at once.
    slots = [vars(listed.get_prices(midnight + _SLOT * slot, context)) for slot in range(2 * _SLOTS_A_DAY)]
    dearest = _dearest([_prices_at(prices, size) for prices in slots for size in [*_thresholds(prices), None]])
    if not {"input_per_million", "output_per_million"} <= dearest.keys():
        return None
    tiers = _tiers(slots[:_SLOTS_A_DAY], dearest)
    return {"currency": "USD"} | dearest | ({"tiers": tiers} if tiers else {})


def runs_on_own_machine(model: str, base_url: str | None) -> bool:
    provider, _, name = model.partition(":")
    preset = PRESETS.get(provider)
    if preset is None or not preset.local or name.endswith((":cloud", "-cloud")):  # Ollama passes those on.
        return False
    try:
        host = urlsplit((base_url or preset.base_url or "").strip()).hostname
    except ValueError:
        return False
    return host is not None and is_private(host)


def listed_context_tokens(model: str) -> int | None:
    listed = listed_model(model)
    return listed.context_window if listed else None


def listed_model(model: str) -> ModelInfo | None:
    provider, _, name = model.partition(":")
    preset = PRESETS.get(provider)
    if preset is None or preset.listed_as is None:
        return None
    try:
        return get_snapshot().find_provider_model(name, None, preset.listed_as, None)[1]
    except LookupError:
        return None


def listed_models(provider: str) -> list[ModelInfo]:
    listed_as = PRESETS[provider].listed_as
    return [*each.models for each in get_snapshot().providers if each.id == listed_as]


def _tiers(day: list[Json], dearest: Json) -> list[Json]:
    """For each stretch of the day, the prices that are below the dearest, from the shortest prompts up."""
    tiers = []
    start = 0
    for prices, stretch in groupby(day):
        end = start + len(list(stretch))
        hours = {"from_utc": _clock(start), "until_utc": _clock(end)} if end - start < len(day) else {}
        for size in [*_thresholds(prices), None]:
            if (rates := _prices_at(prices, size)) != dearest:
                tiers.append(({"up_to_prompt_tokens": size} if size else {}) | hours | rates)
        start = end
    return tiers


def _clock(slot: int) -> str:
    return f"{slot // 2 % 24:02}:{slot % 2 * 30:02}"


def _thresholds(prices: Json) -> list[int]:
    return sorted({tier.start for price in prices.values() for tier in getattr(price, "tiers", ())})


def _prices_at(prices: Json, size: int | None) -> Json:
    """For a prompt of this many tokens, or for the longest."""
    known = [(ours, prices.get(key)) for ours, theirs in _THEIR_PRICES.items() for key in theirs]
    return _dearest([{ours: _price_at(price, size)} for ours, price in known if price is not None])


def _price_at(price: Any, size: int | None) -> float:
    if not hasattr(price, "tiers"):
        return float(price)
    passed = [tier.price for tier in price.tiers if size is None or size > tier.start]
    return float(passed[-1] if passed else price.base)


def _dearest(tables: list[Json]) -> Json:
    dearest: Json = {}
    for table in tables:
        dearest |= {name: max(price, dearest.get(name, 0)) for name, price in table.items()}
    return dearest
