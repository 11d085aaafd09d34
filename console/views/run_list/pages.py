import asyncio
import json

from asgiref.sync import async_to_sync
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.loader import render_to_string
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from console.views.base import administrators_only, page_of_form, signed_in, tenants_of
from console.views.run_list.filters import STATES, Filters
from console.views.run_list.lines import MOST_ROWS, lines_of, page_of
from runs import service
from runs.access import Caller, caller_of
from runs.config import bundles as library
from runs.config import tenants
from runs.kernel.text import digest
from runs.models import Controls, Run, Tenant
from runs.templatetags.planter import waiting_runs
from runs.timeline.formats import plural

MOST_NAMED = 5


@require_safe
@signed_in
def run_list(request: HttpRequest) -> HttpResponse:
    caller, filters = caller_of(request), Filters(request.GET)
    rows = _rows(request, caller, filters)
    table = {"rows": rows, "shown": digest(rows)[:16]}
    if request.headers.get("hx-target") == "run-table":
        if request.headers.get("x-shown") == table["shown"]:
            return HttpResponse(status=204)
        return render(request, "console/run_table.html", table)
    page = {
        "filters": filters,
        "outcomes": {name: label for name, (label, _) in STATES.items()},
        "tenants": list(tenants_of(request)),
        "bundles": library.visible_to(caller).values_list("name", flat=True),
        "paused": Controls.current().paused,
    }
    return render(request, "console/runs.html", page | table)


def _rows(request: HttpRequest, caller: Caller, filters: Filters) -> str:
    """While someone points at the list, its script names the rows that it shows, and gets the same ones back."""
    page = page_of(filters.narrow(caller.runs()), request.GET.get("before", ""))
    held = [run_id for run_id in request.headers.get("x-held", "").split(",") if run_id.isalnum()][:MOST_ROWS]
    context = {
        "page": page,
        "lines": lines_of(caller.runs(), held or page.ids),
        "held_back": len(set(page.ids) - set(held)) if held else 0,
        "filtered": any(filters.cleaned_data.values()),
    }
    return render_to_string("console/run_rows.html", context, request)


@require_safe
def waiting(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"waiting": waiting_runs(request)})


@require_POST
@signed_in
def kill(request: HttpRequest) -> HttpResponse:
    """One run or several. The notice names them, so that a slip is seen at once."""
    caller = caller_of(request)
    chosen = [run_id for run_id in request.POST.getlist("run") if run_id.isalnum()]
    killed = async_to_sync(_kill_all)(caller, list(caller.runs().live().filter(id__in=chosen)))
    notice = _name_the_killed(killed, len(chosen))
    return HttpResponse(status=204, headers={"HX-Trigger": json.dumps({"killed": None, "notice": notice})})


async def _kill_all(caller: Caller, runs: list[Run]) -> list[Run]:
    outcomes = await asyncio.gather(*(service.kill_run(caller, run) for run in runs))
    return [run for run, was_killed in zip(runs, outcomes, strict=True) if was_killed]


def _name_the_killed(killed: list[Run], chosen: int) -> str:
    if not killed:
        return "Nothing was killed: it had ended already." if chosen else "Tick the runs to kill first."
    names = [f"{run} of {run.tenant_id or run.owner_name}" for run in killed[:MOST_NAMED]]
    if len(killed) > MOST_NAMED:
        names.append(f"and {len(killed) - MOST_NAMED} more")
    notice = f"Killed {plural(len(killed), 'run')}: {', '.join(names)}."
    return notice if chosen == len(killed) else f"{notice} {chosen - len(killed)} had ended already."


@require_POST
@administrators_only
def pause(request: HttpRequest) -> HttpResponse:
    """For one tenant, or for all."""
    name, paused = request.POST.get("tenant"), request.POST.get("paused") == "1"
    tenants.set_paused(get_object_or_404(Tenant, id=name) if name else None, paused, caller_of(request).name)
    messages.success(request, f"New runs are {'paused' if paused else 'allowed again'} for {name or 'everyone'}.")
    return redirect("tenant", name) if name else redirect(page_of_form(request, reverse("runs")))
