"""The run view and its parts, for whoever may see the run: an administrator, a member, or the visitor who made it."""

import json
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
from runs.access import Caller, caller_of, caller_of_cookie
from runs.kernel.errors import Refusal
from runs.kernel.text import Json
from runs.kernel.workspace import download_patch
from runs.models import Run
from runs.record import steps_of
from runs.timeline import steps
from runs.timeline.job import parts_before
from runs.timeline.rows import rows_html
from runs.timeline.summary import render_parts
from runs.web import panels

EXPORT_ENDED = {"code": "auth/changed", "message": "You may no longer see this run, so its export ends here."}


class IdConverter(StringConverter):
    regex = "[0-9a-f]{32}"


register_converter(IdConverter, "id")


def live_context(caller: Caller, run: Run) -> Json:
    """What `run/timeline.html` and the summary's parts need."""
    timeline = steps.load_timeline(run)
    if (timeline.private and not run.private) or timeline.ended == run.is_live:
        run = caller.run(run.id)  # It changed while its events were read.
    return {
        "run": run,
        "timeline": timeline,
        "rows": rows_html(run.get_absolute_url(), timeline.rows),
        "parts": render_parts(run, timeline.outline(), is_admin=caller.is_admin),
        "earlier_parts": parts_before(caller, run),
        "now": time.time(),
    }


@require_safe
def run_page(request: HttpRequest, run_id: str) -> HttpResponse:
    caller = caller_of(request)
    run = caller.run(run_id)
    step = panels.wanted_step(request, run)
    if request.headers.get("hx-target") == "inspector":
        return render(request, "run/step.html", {"run": run, "step": step})
    others = caller.runs().filter(session=run.session_id).values_list("id", flat=True)
    context = {
        "step": step,
        "versions": panels.versions_of(caller, run),
        "earlier": others.filter(id__lt=run.id).first(),
        "later": others.filter(id__gt=run.id).last(),
        "is_own": caller.owns(run.owner),
    }
    return render(request, "run/page.html", context | live_context(caller, run))


@require_POST
def kill(request: HttpRequest, run_id: str) -> HttpResponse:
    caller = caller_of(request)
    async_to_sync(service.kill_run)(caller, caller.run(run_id))
    return HttpResponse(status=204, headers={"HX-Trigger": "killed"})


@require_POST
def decide(request: HttpRequest, run_id: str, approval_id: str) -> HttpResponse:
    caller, decision = caller_of(request), request.POST.get("decision")
    if decision not in ("allow", "allow-for-run", "deny"):
        raise Refusal("request/invalid", "Choose Allow or Deny.")
    run, note = caller.run(run_id), request.POST.get("note", "")
    for_run = decision == "allow-for-run"
    async_to_sync(service.decide)(caller, run, approval_id, allow=decision != "deny", note=note, for_run=for_run)
    return HttpResponse(status=204)


@require_safe
def search(request: HttpRequest, run_id: str) -> HttpResponse:
    return JsonResponse({"seqs": steps.search(caller_of(request).run(run_id), request.GET.get("q", ""))})


@require_safe
def export(request: HttpRequest, run_id: str) -> StreamingHttpResponse:
    run = caller_of(request).run(run_id)
    cookies = request.headers.get("cookie", "")

    async def lines() -> AsyncIterator[str]:
        record = steps_of(run)
        while page := await db.read(lambda: list(islice(record, 100))):
            try:
                await db.read(lambda: caller_of_cookie(cookies).run(run_id))
            except Refusal:
                yield f"{json.dumps({'error': EXPORT_ENDED})}\n"
                return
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
    path("<id:run_id>/approvals/<id:approval_id>/", decide, name="run-decide"),
    *(
        path(f"<id:run_id>/{view.__name__}/", view, name=f"run-{view.__name__}")
        for view in (kill, search, export, patch, *panels.VIEWS)
    ),
]
