"""A tariff to offer for a model, from the list prices that ship with genai-prices. Nothing is fetched."""

from datetime import UTC, datetime, timedelta
from typing import Any

from runs.kernel.documents.presets import PRESETS
from runs.kernel.text import Json

_THEIR_PROVIDER = {"gemini": "google"}
_THEIR_PRICES = {
    "input_per_million": ("input_mtok",),
    "output_per_million": ("output_mtok", "output_reasoning_mtok"),
    "cached_input_per_million": ("cache_read_mtok",),
    "cache_write_per_million": ("cache_write_mtok",),
}


def suggested_tariff(model: str) -> Json | None:
    """A `reservation_tariff` for `provider:name`, if its price is known. The first call is slow: it loads the list.

    Where the price depends on the prompt's size or the hour, this is the dearest, so that a reservation is a bound.
    """
    provider, _, name = model.partition(":")
    preset = PRESETS.get(provider)
    if preset is None or preset.base_url is None:
        return None
    if preset.local and not name.endswith((":cloud", "-cloud")):  # Ollama passes those on to a paid service.
        return {"currency": "USD", "input_per_million": 0, "output_per_million": 0}
    lists = _price_lists(_THEIR_PROVIDER.get(provider, provider), name)
    tariff = {
        ours: max(amounts)
        for ours, theirs in _THEIR_PRICES.items()
        if (amounts := [_dearest(each[key]) for each in lists for key in theirs if each.get(key) is not None])
    }
    return {"currency": "USD"} | tariff if {"input_per_million", "output_per_million"} <= tariff.keys() else None


def _price_lists(provider: str, name: str) -> list[Json]:
    """The model's prices at each hour of the coming day."""
    from genai_prices.data_snapshot import get_snapshot

    try:
        _, listed = get_snapshot().find_provider_model(name, None, provider, None)
    except LookupError:
        return []
    now = datetime.now(UTC)
    return [vars(listed.get_prices(now + timedelta(hours=hour))) for hour in range(24)]


def _dearest(price: Any) -> float:
    tiers = getattr(price, "tiers", None)
    return float(price if tiers is None else max([price.base, *(tier.price for tier in tiers)]))
