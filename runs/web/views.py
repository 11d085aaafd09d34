"""The run view and its parts, for whoever may see the run: an administrator, a member, or the visitor who made it."""

import time
from collections.abc import AsyncIterator
from itertools import islice

from asgiref.sync import async_to_sync
from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse, StreamingHttpResponse
from django.shortcuts import render
from django.urls import path, register_converter
from django.urls.converters import StringConverter
from django.views.decorators.http import require_POST, require_safe

from runs import db, service
from runs.access import Caller, caller_of
from runs.kernel.text import Json
from runs.kernel.workspace import download_patch
from runs.models import Run
from runs.record import steps_of
from runs.timeline import spending as money
from runs.timeline import steps
from runs.timeline.rows import rows_html
from runs.timeline.summary import render_parts
from runs.timeline.usage import limit_rows


class IdConverter(StringConverter):
    regex = "[0-9a-f]{32}"


register_converter(IdConverter, "id")


def live_context(caller: Caller, run: Run) -> Json:
    """What `run/timeline.html` and the summary's parts need."""
    timeline = steps.load_timeline(run)
    if timeline.private > run.private or timeline.ended == run.is_live:
        run = caller.run(run.id)  # It changed while its events were read.
    return {
        "run": run,
        "timeline": timeline,
        "rows": rows_html(run.get_absolute_url(), timeline.rows),
        "parts": render_parts(run, timeline.outline(), is_admin=caller.is_admin),
        "now": time.time(),
    }


@require_safe
def run_page(request: HttpRequest, run_id: str) -> HttpResponse:
    caller = caller_of(request)
    run = caller.run(run_id)
    wanted = request.GET.get("step", "")
    step = steps.step_at(run, int(wanted)) if wanted.isdecimal() and len(wanted) < 16 else None
    if request.headers.get("hx-target") == "inspector":
        return render(request, "run/step.html", {"run": run, "step": step})
    others = caller.runs().filter(session=run.session_id).values_list("id", flat=True)
    context = {
        "step": step,
        "earlier": others.filter(id__lt=run.id).first(),
        "later": others.filter(id__gt=run.id).last(),
        "is_own": run.owner == caller.id,
    }
    return render(request, "run/page.html", context | live_context(caller, run))


@require_POST
def kill(request: HttpRequest, run_id: str) -> HttpResponse:
    caller = caller_of(request)
    async_to_sync(service.kill_run)(caller, caller.run(run_id))
    return HttpResponse(status=204, headers={"HX-Trigger": "killed"})


@require_safe
def search(request: HttpRequest, run_id: str) -> HttpResponse:
    return JsonResponse({"seqs": steps.search(caller_of(request).run(run_id), request.GET.get("q", ""))})


@require_safe
def spending(request: HttpRequest, run_id: str) -> HttpResponse:
    run = caller_of(request).run(run_id)
    return render(
        request, "run/money.html", {"run": run, "agents": money.by_agent(run), "results": money.costliest_results(run)}
    )


@require_safe
def limits(request: HttpRequest, run_id: str) -> HttpResponse:
    run = caller_of(request).run(run_id)
    return render(request, "run/limits.html", {"run": run, "limits": limit_rows(run)})


@require_safe
def export(request: HttpRequest, run_id: str) -> StreamingHttpResponse:
    caller = caller_of(request)
    run = caller.run(run_id)

    async def lines() -> AsyncIterator[str]:
        record = steps_of(run)
        while page := await db.read(lambda: list(islice(record, 100))):
            await db.read(caller.run, run_id)  # It may have turned private.
            yield "".join(f"{event.json()}\n" for event in page)

    return StreamingHttpResponse(lines(), content_type="application/jsonl", headers=_download(f"run-{run.id}.jsonl"))


@require_safe
def patch(request: HttpRequest, run_id: str) -> HttpResponse:
    caller = caller_of(request)
    session = caller.session(caller.run(run_id).session_id)
    changes = async_to_sync(download_patch)(settings.PLNT.home, session.id, session.tenant_id or "")
    return HttpResponse(changes, "text/x-diff", headers=_download(f"session-{session.id}.patch"))


def _download(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


urlpatterns = [
    path("<id:run_id>/", run_page, name="run"),
    *(
        path(f"<id:run_id>/{view.__name__}/", view, name=f"run-{view.__name__}")
        for view in (kill, search, spending, limits, export, patch)
    ),
]
