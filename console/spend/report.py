"""What was charged, from `Spend`: the same sums that budgets are judged by, so the two cannot disagree."""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any, TypedDict

from django import forms
from django.utils import timezone

from runs import budgets
from runs.config import policy
from runs.kernel.documents.parsing import Fault, reject_unknown
from runs.models import Spend

# What stands in a tenant's place for runs that have none. No tenant's name has a bracket.
_NAMES = {budgets.OPERATOR: "(operator)", budgets.VISITORS: "(visitors)"}
_PAYERS = {name: payer for payer, name in _NAMES.items()}


class SpendAmounts(TypedDict):
    charged_microusd: int  # The sum of the next three.
    measured_microusd: int
    upper_bound_microusd: int
    held_microusd: int
    tokens: int


class Subject(TypedDict):
    day: str
    tenant: str
    bundle: str
    model: str


class SpendRow(Subject, SpendAmounts):
    unpriced: bool


def name_of(payer: str) -> str:
    return _NAMES.get(payer, payer)


def _day(help_text: str) -> forms.DateField:
    return forms.DateField(
        required=False,
        input_formats=["%Y-%m-%d"],
        error_messages={"invalid": "must be a day such as 2027-01-31"},
        help_text=help_text,
    )


class Query(forms.Form):
    to = _day("The last day, in UTC, which is included. Default: today.")
    tenant = forms.CharField(required=False, help_text="Only this tenant's rows.")
    bundle = forms.CharField(required=False, help_text="Only this bundle's rows.")
    model = forms.CharField(required=False, help_text="Only the rows of the model with this alias.")
    format = forms.ChoiceField(
        required=False,
        choices=[("json", "json"), ("csv", "csv")],
        error_messages={"invalid_choice": "must be json or csv"},
        help_text="json or csv.",
    )

    def __init__(self, data: Mapping[str, Any] | None = None) -> None:
        super().__init__(data)
        self.fields = {
            "from": _day("The first day, in UTC. Default: the first of the last day's month."),
            **self.fields,
        }

    @property
    def first(self) -> date:
        return self.cleaned_data.get("from") or self.last.replace(day=1)

    @property
    def last(self) -> date:
        return self.cleaned_data.get("to") or timezone.now().date()

    def clean(self) -> None:
        if self.cleaned_data.get("to") and self.first > self.last:
            self.add_error("from", "must not be later than the last day")

    def first_fault(self) -> str | None:
        try:
            reject_unknown(self.data, self.fields)
        except Fault as fault:
            return str(fault).replace("unknown key", "unknown parameter")
        return next((f"{name}: {errors[0]}" for name, errors in self.errors.items()), None)


def rows(query: Query) -> list[SpendRow]:
    """In order of day, tenant, bundle and model. `query` is valid."""
    asked = query.cleaned_data
    found = Spend.objects.filter(day__range=(query.first, query.last))
    found = found.filter(**{name: asked[name] for name in ("bundle", "model") if asked[name]})
    if tenant := asked["tenant"]:
        found = found.filter(payer=_PAYERS.get(tenant, tenant))
    installed = policy.revision().document["install"]
    priced = {alias for alias, provider in installed.items() if provider.get("reservation_tariff")}
    columns = found.order_by("day", "payer", "bundle", "model").values_list(
        *("day", "payer", "bundle", "model"),
        *("measured_microusd", "upper_bound_microusd", "held_microusd", "settled_tokens", "held_tokens"),
    )
    return [
        {
            "day": day.isoformat(),
            "tenant": name_of(payer),
            "bundle": bundle,
            "model": model,
            "charged_microusd": measured + upper_bound + held,
            "measured_microusd": measured,
            "upper_bound_microusd": upper_bound,
            "held_microusd": held,
            "tokens": settled_tokens + held_tokens,
            "unpriced": not (measured or upper_bound or held or model in priced),
        }
        for day, payer, bundle, model, measured, upper_bound, held, settled_tokens, held_tokens in columns
        if measured or upper_bound or held or settled_tokens or held_tokens  # Calls that never ran leave zeros.
    ]


def total_of(found: Iterable[SpendRow]) -> SpendAmounts:
    measured = upper_bound = held = tokens = 0
    for row in found:
        measured += row["measured_microusd"]
        upper_bound += row["upper_bound_microusd"]
        held += row["held_microusd"]
        tokens += row["tokens"]
    return {
        "charged_microusd": measured + upper_bound + held,
        "measured_microusd": measured,
        "upper_bound_microusd": upper_bound,
        "held_microusd": held,
        "tokens": tokens,
    }
