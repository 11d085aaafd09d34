"""The prices in a model's form, which follow the list until someone types others."""

from typing import Any

from django import forms

from runs.config.models import PRICES
from runs.kernel.providers.prices import suggested_tariff
from runs.kernel.text import Json


class PriceField(forms.FloatField):
    def __init__(self, label: str) -> None:
        super().__init__(label=label, required=False, widget=forms.TextInput({"inputmode": "decimal"}))

    def to_python(self, value: Any) -> Any:
        return super().to_python(str(value or "").strip().removeprefix("$"))


def model_of(values: Json) -> str:
    provider = values.get("provider", "")
    return f"{provider}:{values.get('name', '').strip().removeprefix(f'{provider}:')}"


def list_tariff(values: Json) -> Json | None:
    return _list_tariff(model_of(values), values.get("base_url"))


def repriced(values: Json) -> Json:
    """List prices follow the model's name and address. Prices that were typed stay."""
    before = typed_prices(_list_tariff(values.get("priced_for", ""), values.get("priced_at")))
    now = typed_prices(list_tariff(values))
    if before == now:
        return values
    values = values | {"priced_for": model_of(values), "priced_at": values.get("base_url")}
    is_untouched = {name: values.get(name, "") for name in PRICES} in (before, typed_prices(None))
    return values | now if is_untouched else values


def typed_prices(tariff: Json | None) -> dict[str, str]:
    prices = {name: (tariff or {}).get(name) for name in PRICES}
    return {name: "" if price is None else f"{price:.15g}" for name, price in prices.items()}


def _list_tariff(model: str, address: str | None) -> Json | None:
    try:
        return suggested_tariff(model, (address or "").strip() or None)
    except ValueError:  # The address is half typed.
        return None
