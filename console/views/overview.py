"""The overview: runs by outcome, spend and guardrail trips over time, and a newcomer's first steps."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta

from django.db.models import Count, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from console.views.charts import Bucket, Chart, Series, chart
from console.views.run_list.filters import PARTIAL, TRIPS, WITHHELD, trip_of
from runs import budgets
from runs.access import caller_of
from runs.config import policy
from runs.kernel.text import Json
from runs.models import Workspace
from runs.models.fields import id_floor
from runs.models.run import RunQuerySet
from runs.timeline.formats import count, money
from runs.timeline.usage import costs_of
from runs.timeline.wording import OUTCOMES

RANGES: dict[str, tuple[str, budgets.Period, int]] = {
    "day": ("24 hours", "hour", 24),
    "fortnight": ("14 days", "day", 14),
    "month": ("30 days", "day", 30),
}


@dataclass
class Tally:
    """Of the runs that started in one bucket."""

    outcomes: Counter[str | None] = field(default_factory=Counter)
    trips: Counter[str | None] = field(default_factory=Counter)
    charged: int = 0
    charged_by_live_runs: int = 0
    unpriced: int = 0


def overview(request: HttpRequest) -> HttpResponse:
    if not request.user.is_authenticated:
        return redirect("sign-in")
    caller = caller_of(request)
    chosen = request.GET.get("range") if request.GET.get("range") in RANGES else "fortnight"
    buckets = _buckets(*RANGES[chosen or ""][1:])
    tallies = _tally(caller.runs(), buckets)
    context = {
        "ranges": RANGES,
        "range": chosen,
        "outcomes": _outcomes(buckets, tallies),
        "spend": _spend(buckets, tallies),
        "trips": _trips(buckets, tallies),
        "live": caller.runs().live().count(),
        "unpriced": sum(tally.unpriced for tally in tallies),
        "first_steps": _first_steps(request) if caller.is_admin else None,
    }
    return render(request, "console/overview.html", context)


def _buckets(period: budgets.Period, number: int) -> list[Bucket]:
    start, step = budgets.span(period)[0], timedelta(**{f"{period}s": 1})
    starts = [start - step * back for back in reversed(range(number))]
    return [
        Bucket(since, since + step, f"{since:%H:%M} UTC" if period == "hour" else f"{since:%b} {since.day}")
        for since in starts
    ]


def _tally(runs: RunQuerySet, buckets: list[Bucket]) -> list[Tally]:
    tallies = {id_floor(bucket.since): Tally() for bucket in buckets}
    for bucket, tally in zip(buckets, tallies.values(), strict=True):
        inside = runs.filter(id__gte=id_floor(bucket.since), id__lt=id_floor(bucket.until))
        _add_ended(tally, inside)
        _add_stopped_agents(tally, inside)
    live = runs.live().filter(id__gte=min(tallies)).values_list("id", flat=True)
    for run_id, cost in costs_of(dict.fromkeys(live)).items():
        tally = tallies[max(floor for floor in tallies if floor <= run_id)]
        tally.charged_by_live_runs += cost.spent or 0
        tally.unpriced += cost.spent is None
    return list(tallies.values())


def _add_ended(tally: Tally, runs: RunQuerySet) -> None:
    groups = runs.filter(ended_at__isnull=False).values("outcome", "cause", "partial").order_by()
    for group in groups.annotate(
        runs=Count("id"),
        charged=Sum("charged_microusd", default=0),
        priced=Count("charged_microusd"),
        answers_withheld=Sum("withheld", default=0),
    ):
        tally.outcomes[PARTIAL if group["partial"] else group["outcome"]] += group["runs"]
        tally.charged += int(group["charged"])
        tally.unpriced += group["runs"] - group["priced"]
        tally.trips[WITHHELD] += group["answers_withheld"]
        tally.trips[PARTIAL if group["partial"] else trip_of(group["cause"])] += group["runs"]


def _add_stopped_agents(tally: Tally, runs: RunQuerySet) -> None:
    """Those that a parent or a workflow started."""
    groups = runs.filter(trips__isnull=False).values_list("cause", "trips").order_by()
    for cause, trips, number in groups.annotate(Count("id")):
        for trip in trips:
            tally.trips[trip_of(trip)] += number
        if cause in trips:  # The run ended in its agent's stop, which is one trip and not two.
            tally.trips[trip_of(cause)] -= number


def _outcomes(buckets: list[Bucket], tallies: list[Tally]) -> Chart:
    labels = {name: label for name, (label, _) in OUTCOMES.items()} | {PARTIAL: "partial"}
    values = [
        (Series(label, f"outcome-{name}", {"outcome": name}), [tally.outcomes[name] for tally in tallies])
        for name, label in labels.items()
    ]
    return chart("Runs by outcome", buckets, values, count, "No run has ended in this time.")


def _spend(buckets: list[Bucket], tallies: list[Tally]) -> Chart:
    values = [
        (Series("ended runs", "outcome-ok"), [tally.charged for tally in tallies]),
        (Series("live runs, so far", "lane-1", {"outcome": "live"}), [tally.charged_by_live_runs for tally in tallies]),
    ]
    return chart("Spend", buckets, values, money, "Nothing was charged in this time.")


def _trips(buckets: list[Bucket], tallies: list[Tally]) -> Chart:
    values = [
        (Series(label, f"lane-{number}", {"cause": trip}), [tally.trips[trip] for tally in tallies])
        for number, (trip, label) in enumerate(TRIPS.items())
    ]
    return chart("Guardrail trips", buckets, values, count, "No guardrail had to step in on a run that has ended.")


def _first_steps(request: HttpRequest) -> Json | None:
    installed = policy.revision().document["install"].values()
    done = {
        "drill": caller_of(request).runs().exists(),
        "model": any(provider["source"] == "llm" for provider in installed),
        "workspace": Workspace.objects.exists(),
        "password": request.user.is_authenticated and request.user.has_usable_password(),
    }
    return None if done["model"] and done["password"] else done
