"""The overview: runs by outcome, spend and guardrail trips over time, and a newcomer's first steps."""

from collections import Counter, defaultdict
from datetime import timedelta

from django.db.models import Count, Q, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from console.views.charts import Bucket, Chart, Series, chart
from console.views.run_list.filters import WITHHELD
from runs import budgets
from runs.access import caller_of
from runs.config import policy
from runs.kernel.text import Json
from runs.models import Tenant
from runs.models.fields import id_floor
from runs.models.run import RunQuerySet
from runs.timeline.formats import count, money
from runs.timeline.wording import GUARDRAILS, OUTCOMES

RANGES: dict[str, tuple[str, budgets.Period, int]] = {
    "day": ("24 hours", "hour", 24),
    "fortnight": ("14 days", "day", 14),
    "month": ("30 days", "day", 30),
}
_TRIPS = {WITHHELD: "Answer withheld"} | {code: name for code, name in GUARDRAILS.items() if "required" not in code}


def overview(request: HttpRequest) -> HttpResponse:
    if not request.user.is_authenticated:
        return redirect("sign-in")
    caller = caller_of(request)
    chosen = request.GET.get("range") if request.GET.get("range") in RANGES else "fortnight"
    buckets = _buckets(*RANGES[chosen or ""][1:])
    tallies = [_tally(caller.runs(), bucket) for bucket in buckets]
    context = {
        "ranges": RANGES,
        "range": chosen,
        "charts": _charts(buckets, tallies),
        "live": caller.runs().live().count(),
        "unpriced": sum(tally["spend"]["unpriced"] for tally in tallies),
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


def _tally(runs: RunQuerySet, bucket: Bucket) -> dict[str, Counter[str]]:
    inside = runs.filter(id__gte=id_floor(bucket.since), id__lt=id_floor(bucket.until), ended_at__isnull=False)
    groups = inside.values_list("outcome", "cause").order_by()
    totals = groups.annotate(
        runs=Count("id"),
        spend=Sum("charged_microusd"),
        priced=Count("charged_microusd"),
        held=Count("id", filter=Q(withheld__gt=0)),
    )
    tally: dict[str, Counter[str]] = defaultdict(Counter)
    for outcome, cause, runs_in_group, spend, priced, withheld in totals:
        tally["outcome"][outcome] += runs_in_group
        tally["spend"].update(charged=int(spend or 0), unpriced=runs_in_group - priced)
        tally["trips"].update({WITHHELD: withheld, "limit" if outcome == "limit" else cause: runs_in_group})
    return tally


def _charts(buckets: list[Bucket], tallies: list[dict[str, Counter[str]]]) -> list[Chart]:
    def over_time(group: str, key: str) -> list[int]:
        return [tally[group][key] for tally in tallies]

    outcomes = [
        (Series(label, f"outcome-{name}", {"outcome": name}), over_time("outcome", name))
        for name, (label, _) in OUTCOMES.items()
    ]
    trips = [
        (Series(label, f"lane-{n}", {"cause": cause}), over_time("trips", cause))
        for n, (cause, label) in enumerate(_TRIPS.items())
    ]
    trips.append((Series("A limit", "lane-5", {"outcome": "limit"}), over_time("trips", "limit")))
    spend = [(Series("charged", "outcome-ok"), over_time("spend", "charged"))]
    return [
        chart("Runs by outcome", buckets, outcomes, count, "No run has ended in this time."),
        chart("Spend", buckets, spend, money, "Nothing was charged in this time."),
        chart("Guardrail trips", buckets, trips, count, "No guardrail had to step in."),
    ]


def _first_steps(request: HttpRequest) -> Json | None:
    installed = policy.revision().document["install"].values()
    done = {
        "drill": caller_of(request).runs().exists(),
        "model": any(provider["source"] == "llm" for provider in installed),
        "tenant": Tenant.objects.exists(),
        "password": request.user.is_authenticated and request.user.has_usable_password(),
    }
    return None if done["model"] and done["password"] else done
