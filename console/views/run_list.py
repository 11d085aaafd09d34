"""The list of runs: live ones on top, with filters that live in the URL."""

import asyncio
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from asgiref.sync import async_to_sync
from django import forms
from django.contrib import messages
from django.db.models import OuterRef, Q, Subquery, Sum
from django.db.models.functions import Left
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.loader import render_to_string
from django.views.decorators.http import require_POST, require_safe

from console.views.base import administrators_only, signed_in, tenants_of
from runs import service
from runs.access import Caller, caller_of
from runs.config import tenants
from runs.kernel.record.ledger import COST
from runs.kernel.text import Json, digest
from runs.models import Bundle, Controls, Event, Receipt, Run, Setup, Tenant
from runs.models.fields import id_floor
from runs.models.run import RunQuerySet
from runs.timeline.formats import money, plural
from runs.timeline.usage import Gauge
from runs.timeline.wording import GUARDRAILS, OUTCOMES, describe

PAGE, MOST_LIVE = 50, 100
WITHHELD = "withheld"
_COLUMNS = (
    "tenant",
    "setup",
    "bundle",
    "model",
    "owner_name",
    "private",
    "status",
    "created_at",
    "ended_at",
    "outcome",
    "cause",
    "charged_microusd",
)
_ACTIVITIES = ("model_call", "tool_call", "guardrail", "model_error", "plan", "run_started")


class Filters(forms.Form):
    q = forms.CharField(required=False, max_length=200)
    tenant = forms.CharField(required=False)
    bundle = forms.CharField(required=False)
    outcome = forms.ChoiceField(required=False, choices=[("", ""), ("live", ""), *((name, "") for name in OUTCOMES)])
    cause = forms.CharField(required=False)
    since = forms.DateTimeField(required=False)
    until = forms.DateTimeField(required=False)
    before = forms.CharField(required=False)

    def narrow(self, runs: RunQuerySet) -> RunQuerySet:
        """By the filters that are valid. The page names any that is not."""
        self.is_valid()
        given = {name: value for name, value in self.cleaned_data.items() if value}
        conditions: dict[str, Callable[[Any], Q]] = {
            "q": _mentioning,
            "tenant": lambda name: Q(tenant=name),
            "bundle": lambda name: Q(bundle=name),
            "outcome": lambda name: Q(ended_at=None) if name == "live" else Q(outcome=name),
            "cause": _caused_by,
            "since": lambda moment: Q(id__gte=_floor(moment)),
            "until": lambda moment: Q(id__lt=_floor(moment)),
            "before": lambda run_id: Q(id__lt=run_id),
        }
        return runs.filter(*(conditions[name](value) for name, value in given.items()))


def _floor(moment: datetime) -> str:
    return id_floor(min(max(moment, datetime(1970, 1, 1, tzinfo=UTC)), datetime(2100, 1, 1, tzinfo=UTC)))


def _mentioning(text: str) -> Q:
    mentions = Q(message__icontains=text) | Q(owner_name__icontains=text)
    return mentions | Q(id__endswith=text.lower()) if re.fullmatch("[0-9a-fA-F]{8,32}", text) else mentions


def _caused_by(cause: str) -> Q:
    return Q(withheld__gt=0) if cause == WITHHELD else Q(cause=cause)


@dataclass
class Line:
    run: Run
    spend: Gauge
    activity: str = ""

    @property
    def took_ms(self) -> float | None:
        return (self.run.ended_at - self.run.created_at).total_seconds() * 1000 if self.run.ended_at else None


@require_safe
@signed_in
def run_list(request: HttpRequest) -> HttpResponse:
    caller, filters = caller_of(request), Filters(request.GET)
    context = _lines(filters.narrow(caller.runs())) | {"filtered": any(filters.cleaned_data.values())}
    rows = render_to_string("console/run_rows.html", context, request)
    shown = digest(rows)[:16]
    if request.headers.get("hx-target") == "run-table":
        is_unchanged = request.headers.get("x-shown") == shown
        return (
            HttpResponse(status=204)
            if is_unchanged
            else render(request, "console/run_table.html", {"rows": rows, "shown": shown})
        )
    page = {
        "rows": rows,
        "shown": shown,
        "filters": filters,
        "outcomes": OUTCOMES,
        "guardrails": GUARDRAILS,
        "tenants": list(tenants_of(request)),
        "bundles": Bundle.objects.values_list("name", flat=True),
        "paused": Controls.current().paused,
    }
    return render(request, "console/runs.html", page)


def _lines(runs: RunQuerySet) -> Json:
    """In the same few queries, however many runs there are."""
    ended = list(runs.filter(ended_at__isnull=False).values_list("id", flat=True)[: PAGE + 1])
    live = list(runs.live().values_list("id", flat=True)[: MOST_LIVE + 1])
    listed = list(
        Run.objects.filter(id__in=live[:MOST_LIVE] + ended[:PAGE])
        .only(*_COLUMNS)
        .annotate(opening=Left("message", 200))
    )
    caps = {
        id: limits[COST]
        for id, limits in Setup.objects.filter(id__in={run.setup_id for run in listed}).values_list("id", "limits")
    }
    lines = {run.id: Line(run, Gauge("Cost", run.charged_microusd, caps[run.setup_id], money)) for run in listed}
    _add_progress([line for line in lines.values() if line.run.is_live])
    return {
        "lines": sorted(lines.values(), key=lambda line: not line.run.is_live),
        "more_live": len(live) > MOST_LIVE,
        "older": ended[PAGE - 1] if len(ended) > PAGE else None,
    }


def _add_progress(live: list[Line]) -> None:
    by_id, held = {line.run.id: line for line in live}, Q(basis="held")
    totals = Receipt.objects.filter(run__in=by_id).values_list("run").order_by()
    sums = totals.annotate(all=Sum("charged_microusd"), held=Sum("charged_microusd", filter=held, default=0))
    spends = {
        run_id: (None if total is None else int(total - reserved), int(reserved)) for run_id, total, reserved in sums
    }
    for run_id, line in by_id.items():
        spent, reserved = spends.get(run_id, (0, 0))
        line.spend = Gauge("Cost", spent, line.spend.cap, money, reserved)
    latest = Event.objects.filter(
        session=OuterRef("session"), seq__gt=OuterRef("after_seq"), kind__in=_ACTIVITIES
    ).order_by("-seq")
    ids = Run.objects.filter(id__in=by_id).annotate(latest=Subquery(latest.values("id")[:1])).values("latest")
    for run_id, kind, payload in Event.objects.filter(id__in=ids).values_list("run", "kind", "payload"):
        words = describe(kind, json.loads(payload))
        if run_id in by_id:
            by_id[run_id].activity = (
                f"{words.title}: waiting for the model" if kind == "model_call" else f"{words.title} {words.detail}"
            )


@require_POST
@signed_in
def kill_several(request: HttpRequest) -> HttpResponse:
    caller = caller_of(request)
    chosen = [run_id for run_id in request.POST.getlist("run") if run_id.isalnum()]
    killed = async_to_sync(_kill_all)(caller, list(caller.runs().live().filter(id__in=chosen)))
    notice = f"Killed {plural(killed, 'run')}." if chosen else "Tick the runs to kill first."
    return HttpResponse(status=204, headers={"HX-Trigger": json.dumps({"killed": None, "notice": notice})})


async def _kill_all(caller: Caller, runs: list[Run]) -> int:
    return sum(await asyncio.gather(*(service.kill_run(caller, run) for run in runs)))


@require_POST
@administrators_only
def pause(request: HttpRequest) -> HttpResponse:
    """For one tenant, or for all."""
    name, paused = request.POST.get("tenant"), request.POST.get("paused") == "1"
    tenants.set_paused(get_object_or_404(Tenant, id=name) if name else None, paused, caller_of(request).name)
    messages.success(request, f"New runs are {'paused' if paused else 'allowed again'} for {name or 'everyone'}.")
    return redirect("tenant", name) if name else redirect("runs")
