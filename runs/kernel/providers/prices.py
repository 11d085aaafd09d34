"""A tariff to offer for a model, from the list prices that ship with genai-prices. Nothing is fetched."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from runs.kernel.documents.presets import PRESETS
from runs.kernel.text import Json

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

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
    lists = _price_lists(model)
    tariff = {
        ours: max(amounts)
        for ours, theirs in _THEIR_PRICES.items()
        if (amounts := [_dearest(each[key]) for each in lists for key in theirs if each.get(key) is not None])
    }
    return {"currency": "USD"} | tariff if {"input_per_million", "output_per_million"} <= tariff.keys() else None


def listed_context_tokens(model: str) -> int | None:
    """For `provider:name`."""
    listed = _listed(model)
    return listed.context_window if listed else None


def _listed(model: str) -> "ModelInfo | None":
    provider, _, name = model.partition(":")
    preset = PRESETS.get(provider)
    if preset is None or preset.local or preset.base_url is None:
        return None
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(name, None, _THEIR_PROVIDER.get(provider, provider), None)[1]
    except LookupError:
        return None


def _price_lists(model: str) -> list[Json]:
    """The model's prices at each hour of the coming day."""
    listed, now = _listed(model), datetime.now(UTC)
    return [vars(listed.get_prices(now + timedelta(hours=hour))) for hour in range(24)] if listed else []


def _dearest(price: Any) -> float:
    tiers = getattr(price, "tiers", None)
    return float(price if tiers is None else max([price.base, *(tier.price for tier in tiers)]))
