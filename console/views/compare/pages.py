"""The list of comparisons, and each one's results."""

from asgiref.sync import async_to_sync
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from console.views.base import signed_in
from console.views.compare.chart import chart_of
from console.views.compare.grid_rows import rows_html
from console.views.compare.scope import Scope, set_url
from console.views.compare.side_by_side import Column, column_of, described, difference, prompt_changes
from runs.access import Caller, caller_of
from runs.comparing import comparisons, promotion, task_sets, tasks
from runs.comparing.results import Grid
from runs.comparing.task_sets import DEMO_SET
from runs.kernel.text import Json, digest
from runs.models import Comparison, Run, Variant
from runs.timeline import formats
from runs.timeline.usage import Gauge

LISTED = 30
ROWS_PER_PAGE = 250


@signed_in
def comparison_list(request: HttpRequest) -> HttpResponse:
    scope = Scope.of(request)
    found = comparisons.visible_to(scope.caller).prefetch_related("variants__version")
    own = tasks.visible_to(scope.caller).values_list("tenant", "set").annotate(Count("id")).order_by("tenant", "set")
    sets = [*own, (None, DEMO_SET, len(task_sets.tasks_in(None, DEMO_SET)))]
    context = {
        "scope": scope,
        "page": Paginator(found, LISTED).get_page(request.GET.get("page")),
        "sets": [
            {"tenant": tenant, "set": name, "size": size, "url": set_url(tenant, name)} for tenant, name, size in sets
        ],
    }
    return render(request, "compare/list.html", context)


@signed_in
def comparison_page(request: HttpRequest, comparison_id: str) -> HttpResponse:
    caller = caller_of(request)
    comparison = comparisons.find(caller, comparison_id)
    if comparison.repeats == 1 and comparison.tasks.count() == 1:
        return _side_by_side(request, caller, comparison, 0, is_whole=True)
    progress = _progress(comparison)
    if _is_poll(request) and comparison.is_live and request.GET.get("seen") == progress["state"]:
        return HttpResponse(status=204)
    grid = Grid(comparison)
    page = Paginator(grid.worst_first, ROWS_PER_PAGE).get_page(request.GET.get("page"))
    context = {"grid": grid, "page": page, "rows": rows_html(grid, page), "chart": chart_of(grid.standings)}
    return _respond(request, caller, comparison, "grid", context | progress)


@signed_in
def task_page(request: HttpRequest, comparison_id: str, number: int) -> HttpResponse:
    caller = caller_of(request)
    return _side_by_side(request, caller, comparisons.find(caller, comparison_id), number, is_whole=False)


def _side_by_side(
    request: HttpRequest, caller: Caller, comparison: Comparison, number: int, *, is_whole: bool
) -> HttpResponse:
    """`is_whole` if this task's runs are all that the comparison has."""
    task = get_object_or_404(comparison.tasks, number=number)
    repeat = Paginator(range(comparison.repeats), 1).get_page(request.GET.get("repeat"))
    trials = comparison.trials.filter(task=number, repeat=repeat.number - 1).order_by("variant")
    variants = comparison.variants.select_related("version")
    columns = [column_of(caller, task, variant, trial) for variant, trial in zip(variants, trials, strict=True)]
    context = {
        "task": task,
        "checks": described(task.checks),
        "repeat": repeat,
        "columns": columns,
        "is_whole": is_whole,
    }
    if not _is_poll(request):
        context |= _difference(request, columns)
    return _respond(request, caller, comparison, "columns", context | _progress(comparison))


def _difference(request: HttpRequest, columns: list[Column]) -> Json:
    answered = {column.variant.letter: column.answer for column in columns if column.answer}
    if len(answered) < 2:
        return {}
    letters = list(answered)
    before, after = request.GET.get("from"), request.GET.get("to")
    if before not in answered or after not in answered:
        before, after = letters[:2]
    marked = None if answered[before] == answered[after] else difference(answered[before], answered[after])
    return {"letters": letters, "before": before, "after": after, "difference": marked}


def _is_poll(request: HttpRequest) -> bool:
    return "hx-request" in request.headers


def _respond(request: HttpRequest, caller: Caller, comparison: Comparison, view: str, context: Json) -> HttpResponse:
    context |= {"comparison": comparison, "view": f"compare/{view}.html", "poll_seconds": 2 if view == "grid" else 1}
    if not _is_poll(request):
        context |= _promoting(caller, comparison) | {"prompts": prompt_changes(caller, comparison)}
        return render(request, "compare/comparison.html", context)
    if comparison.is_live:
        return render(request, "compare/results.html", context)
    return HttpResponse(headers={"HX-Refresh": "true"})


def _progress(comparison: Comparison) -> Json:
    states = dict(comparison.trials.values_list("state").annotate(Count("id")).order_by())
    total = sum(states.values())
    done = total - states.get("pending", 0) - states.get("running", 0)
    waiting = list(Run.objects.waiting().filter(comparison=comparison.id).values_list("id", flat=True))
    spent, held = comparison.settled_microusd, comparison.held_microusd
    return {
        "gauges": [
            Gauge("Runs done", done, total, formats.count) if comparison.is_live else None,
            Gauge("Total cost", spent, comparison.cap_microusd, formats.money, held)
            if comparison.cap_microusd
            else None,
        ],
        "total": total,
        "uncounted": states.get("uncounted", 0),
        "waiting": waiting,
        "state": digest([states, waiting, spent, held, comparison.held_up_by, comparison.stopped])[:12],
    }


def _promoting(caller: Caller, comparison: Comparison) -> Json:
    if comparison.is_live or comparison.tenant_id is None:
        return {}
    by_version: dict[int, Variant] = {}  # An install has no model, so variants of one version are one choice.
    for variant in comparison.variants.select_related("version"):
        by_version.setdefault(variant.version_id, variant)
    offers = [_offer(caller, comparison, variant) for variant in by_version.values()]
    promoted = promotion.promoted(comparison)
    return {"offers": offers if len(offers) > 1 or promoted else [], "promoted": promoted}


def _offer(caller: Caller, comparison: Comparison, variant: Variant) -> Json:
    installed = promotion.install_of(comparison, variant.version.name)
    return {
        "variant": variant,
        "is_in_use": installed is not None and installed.in_use.id == variant.version_id,
        "is_pinned": installed is not None and installed.version_id == variant.version_id,
        "why_not": promotion.why_not(caller, comparison, variant),
    }


@require_POST
@signed_in
def kill(request: HttpRequest, comparison_id: str) -> HttpResponse:
    caller = caller_of(request)
    comparison = comparisons.find(caller, comparison_id)
    async_to_sync(comparisons.kill)(caller, comparison)
    return redirect(comparison)


@require_POST
@signed_in
def promote(request: HttpRequest, comparison_id: str) -> HttpResponse:
    caller = caller_of(request)
    comparison = comparisons.find(caller, comparison_id)
    if "roll_back" in request.POST:
        restored = promotion.roll_back(caller, comparison)
        state = f"uses {restored.in_use} again" if restored else "no longer has the bundle installed"
        messages.success(request, f"Rolled back. {comparison.tenant_id} {state}.")
    else:
        installed = promotion.promote(caller, comparison, request.POST.get("variant", ""))
        messages.success(request, f"{comparison.tenant_id} is pinned to {installed.in_use}, from its next run on.")
    return redirect(comparison)
