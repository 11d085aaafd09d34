import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from django import forms
from django.db.models import Q

from runs.journal import search_index
from runs.models.fields import id_floor
from runs.models.run import RunQuerySet
from runs.templatetags.planter import WAITING
from runs.timeline.wording import OUTCOMES

WITHHELD = "withheld"
# What can be asked for beside the outcomes: its label, and its condition.
STATES = {"live": ("live", Q(ended_at=None)), "waiting": ("waiting for approval", WAITING)}


class Filters(forms.Form):
    q = forms.CharField(required=False, max_length=200)
    tenant = forms.CharField(required=False)
    bundle = forms.CharField(required=False)
    outcome = forms.ChoiceField(required=False, choices=[(name, name) for name in (*STATES, *OUTCOMES)])
    cause = forms.CharField(required=False)
    since = forms.DateTimeField(required=False)
    until = forms.DateTimeField(required=False)

    def narrow(self, runs: RunQuerySet) -> RunQuerySet:
        """By the filters that are valid. The page names any that is not."""
        self.is_valid()
        given = {name: value for name, value in self.cleaned_data.items() if value}
        conditions: dict[str, Callable[[Any], Q]] = {
            "q": _mentioning,
            "tenant": lambda name: Q(tenant=name),
            "bundle": lambda name: Q(bundle=name),
            "outcome": lambda name: STATES[name][1] if name in STATES else Q(outcome=name),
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
    return Q(withheld__gt=0) if cause == WITHHELD else Q(cause=cause)
