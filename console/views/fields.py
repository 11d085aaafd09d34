"""A form field for amounts typed in human units."""

from typing import Any

from django import forms

from runs.kernel.limits.units import MOST, parse_as, spell_as


class AmountField(forms.Field):
    """`kind` is one of `limits.units`. A budget is in "dollars": a bare 5 there is $5, never 5 microUSD."""

    def __init__(self, kind: str, **options: Any) -> None:
        super().__init__(**options)
        self._bare_is_dollars = kind == "dollars"
        self._kind = "money" if self._bare_is_dollars else kind

    def prepare_value(self, value: Any) -> Any:
        return spell_as(self._kind, value) if isinstance(value, int) else value

    def to_python(self, value: Any) -> int | None:
        if not (text := str(value or "").strip()):
            return None
        try:
            amount = parse_as(
                self._kind, f"${text}" if self._bare_is_dollars and text[-1].isdigit() and text[0] != "$" else text
            )
        except ValueError as error:
            message = "Type an amount in dollars, such as $5 or 0.25." if self._bare_is_dollars else str(error)
            raise forms.ValidationError(message, code="invalid") from None
        if amount > MOST:
            raise forms.ValidationError("That is too large.", code="max_value")
        return amount
