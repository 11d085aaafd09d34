import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from django import forms
from django.db.models import Q

from runs.journal import search_index
from runs.models import Run
from runs.models.fields import id_floor
from runs.models.run import RunQuerySet
from runs.timeline.wording import GUARDRAILS, OUTCOMES, cause_in_words

WITHHELD = "withheld"
PARTIAL = "partial"
A_LIMIT = "limit"
# The kinds of guardrail trip. An agent that is refused for its required tool is counted by its withheld answers.
TRIPS = {
    WITHHELD: "Answer withheld",
    **{code: name for code, name in GUARDRAILS.items() if code != "guardrail/required_tool"},
    A_LIMIT: "A limit",
    PARTIAL: "Told to wrap up",
}
# What can be asked for as an outcome: its label, and its condition.
STATES = {
    "live": ("live", Q(ended_at=None)),
    "waiting": ("waiting for approval", Q(waiting_since__isnull=False)),
    **{name: (label, Q(outcome=name)) for name, (label, _) in OUTCOMES.items()},
    "ok": (OUTCOMES["ok"][0], Q(outcome="ok", partial=None)),
    PARTIAL: ("partial", Q(partial__isnull=False)),
}


def trip_of(cause: str | None) -> str | None:
    """A cause is an error's code, which has a slash in it, or else a limit's name."""
    return A_LIMIT if cause and "/" not in cause else cause


class Filters(forms.Form):
    q = forms.CharField(required=False, max_length=200)
    tenant = forms.CharField(required=False)
    bundle = forms.CharField(required=False)
    outcome = forms.ChoiceField(required=False, choices=[(name, name) for name in STATES])
    cause = forms.CharField(required=False)
    since = forms.DateTimeField(required=False)
    until = forms.DateTimeField(required=False)

    @property
    def cause_in_words(self) -> str:
        cause = self.cleaned_data.get("cause", "")
        return TRIPS.get(cause) or cause_in_words(cause)

    def narrow(self, runs: RunQuerySet) -> RunQuerySet:
        """By the filters that are valid. The page names any that is not."""
        self.is_valid()
        given = {name: value for name, value in self.cleaned_data.items() if value}
        conditions: dict[str, Callable[[Any], Q]] = {
            "q": _mentioning,
            "tenant": lambda name: Q(tenant=name),
            "bundle": lambda name: Q(bundle=name),
            "outcome": lambda name: STATES[name][1],
            "cause": _caused_by,
            "since": lambda moment: Q(id__gte=_floor(moment)),
            "until": lambda moment: Q(id__lt=_floor(moment)),
        }
        return runs.filter(*(conditions[name](value) for name, value in given.items()))


def _floor(moment: datetime) -> str:
    return id_floor(min(max(moment, datetime(1970, 1, 1, tzinfo=UTC)), datetime(2100, 1, 1, tzinfo=UTC)))


def _mentioning(text: str) -> Q:
    mentions = search_index.mentioning(text)
    return mentions | Q(id__endswith=text.lower()) if re.fullmatch("[0-9a-fA-F]{8,32}", text) else mentions


def _caused_by(cause: str) -> Q:
    """The run itself, or any of its agents."""
    if cause == WITHHELD:
        return Q(withheld__gt=0)
    if cause == PARTIAL:
        return STATES[PARTIAL][1]
    lists = Run.objects.filter(trips__isnull=False).order_by().values_list("trips", flat=True).distinct()
    matching = [trips for trips in lists if any(cause in (trip, trip_of(trip)) for trip in trips or ())]
    of_an_agent = Run.objects.filter(trips__isnull=False, trips__in=matching).values("id")
    return (Q(outcome="limit") if cause == A_LIMIT else Q(cause=cause)) | Q(id__in=of_an_agent)
