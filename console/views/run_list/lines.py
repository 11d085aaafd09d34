"""Which runs a page of the list holds, and what it says of each. The queries are the same for any number of runs."""

import json
from dataclasses import dataclass
from typing import Any

from django.db.models import F, OuterRef, Subquery
from django.db.models.functions import Left

from runs.kernel.record.ledger import COST
from runs.models import Event, Run, Setup
from runs.models.run import RunQuerySet
from runs.timeline.formats import money
from runs.timeline.usage import Gauge, costs_of
from runs.timeline.wording import describe

PAGE = 50
MOST_WAITING = 50  # Apart, so that many that wait do not hide those that run.
MOST_ACTIVE = 100
MOST_ROWS = MOST_WAITING + MOST_ACTIVE + PAGE
_COLUMNS = (
    *("tenant", "setup", "bundle", "model", "owner_name", "private", "status"),
    *("created_at", "ended_at", "outcome", "cause", "partial", "charged_microusd"),
)
_ACTIVITIES = ("model_call", "tool_call", "guardrail", "model_error", "plan", "run_started")


@dataclass(frozen=True)
class Page:
    ids: list[str]
    more_live: bool
    older: str | None  # Each is the `before` of that page. For the newest page it is empty.
    newer: str | None


@dataclass
class Line:
    run: Run
    spend: Gauge
    activity: str = ""

    @property
    def took_ms(self) -> float | None:
        return (self.run.ended_at - self.run.created_at).total_seconds() * 1000 if self.run.ended_at else None


def page_of(runs: RunQuerySet, before: str) -> Page:
    """The newest page starts with the runs that wait for a person, and then the other live ones."""
    ended = runs.filter(ended_at__isnull=False).values_list("id", flat=True)
    live: list[str] = []
    more_live, newer = False, None
    if before:
        later = list(ended.filter(id__gte=before).order_by("id")[: PAGE + 1])
        newer = later[PAGE] if len(later) > PAGE else ""
        ended = ended.filter(id__lt=before)
    else:
        for group, most in (Run.objects.waiting(), MOST_WAITING), (Run.objects.active(), MOST_ACTIVE):
            # As a subquery, or with a tenant named SQLite would read all of that tenant's runs.
            found = list(runs.filter(id__in=group.values("id")).values_list("id", flat=True)[: most + 1])
            live += found[:most]
            more_live |= len(found) > most
    shown = list(ended[: PAGE + 1])
    ids = list(dict.fromkeys(live + shown[:PAGE]))  # One may have moved on between these queries.
    return Page(ids, more_live, shown[PAGE - 1] if len(shown) > PAGE else None, newer)


def lines_of(runs: RunQuerySet, ids: list[str]) -> list[Line]:
    """In the order of `ids`."""
    more: dict[str, Any] = {"opening": Left("message", 200), "outside_label": F("outside__label")}
    listed = list(runs.filter(id__in=ids).only(*_COLUMNS).annotate(**more))
    limits = dict(Setup.objects.filter(id__in={run.setup_id for run in listed}).values_list("id", "limits"))
    lines = {
        run.id: Line(run, Gauge("Cost", run.charged_microusd, limits[run.setup_id][COST], money)) for run in listed
    }
    live = {run_id: line for run_id, line in lines.items() if line.run.is_live}
    for run_id, cost in costs_of({run_id: line.spend.cap for run_id, line in live.items()}).items():
        live[run_id].spend = cost
    _add_activity(live)
    return [lines[run_id] for run_id in ids if run_id in lines]


def _add_activity(live: dict[str, Line]) -> None:
    events = Event.objects.filter(session=OuterRef("session"), seq__gt=OuterRef("after_seq"), kind__in=_ACTIVITIES)
    latest = Subquery(events.order_by("-seq").values("id")[:1])
    ids = Run.objects.filter(id__in=live).annotate(latest=latest).values("latest")
    for run_id, kind, payload in Event.objects.filter(id__in=ids, run__in=live).values_list("run", "kind", "payload"):
        words = describe(kind, json.loads(payload))
        waits_for_model = kind == "model_call"
        live[run_id].activity = words.title + (": waiting for the model" if waits_for_model else f" {words.detail}")
