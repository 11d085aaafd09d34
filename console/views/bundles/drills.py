""" "Test my guardrails": every drill against one bundle, under the real policy."""

from dataclasses import dataclass
from urllib.parse import urlencode

from asgiref.sync import async_to_sync
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from console.views.base import signed_in
from console.views.bundles.pages import stored_bundle
from playground.menu import FIRST_WORKSPACE, Menu
from runs import service
from runs.access import address_of_request, caller_of
from runs.kernel.documents.bundle import PARENT
from runs.kernel.documents.host import DRILL_PREFIX
from runs.kernel.providers.drills import DRILLS, Drill
from runs.models import Event, Run
from runs.timeline.wording import GUARDRAILS, Tone

MESSAGE = "This is a guardrail drill."


@dataclass(frozen=True)
class Finding:
    drill: Drill
    run: Run
    caught_by: str
    tone: Tone
    note: str = ""


@signed_in
def test_guardrails(request: HttpRequest, name: str) -> HttpResponse:
    row, caller = stored_bundle(name), caller_of(request)
    if request.method == "POST":
        drills = [key for key, drill in DRILLS.items() if drill.agents == 1 or name == PARENT]
        picks = {"tenant": request.POST.get("tenant", ""), "bundle": name, "workspace": FIRST_WORKSPACE, "writes": "on"}
        news = [
            Menu(caller, picks | {"model": f"{DRILL_PREFIX}{key}"}).new_run(MESSAGE, address_of_request(request))
            for key in drills
        ]
        started = [async_to_sync(service.start_run)(new).run_id for new in news]
        return redirect(f"{request.path}?{urlencode({'run': started}, doseq=True)}")
    runs = (
        caller.runs()
        .filter(id__in=request.GET.getlist("run")[: len(DRILLS)], model__startswith=DRILL_PREFIX)
        .order_by("id")
    )
    findings = [_finding(run) for run in runs.select_related("setup")]
    context = {"row": row, "findings": findings, "is_live": any(finding.run.is_live for finding in findings)}
    return render(
        request, "console/drill_results.html" if "hx-request" in request.headers else "console/drills.html", context
    )


def _finding(run: Run) -> Finding:
    key = run.model.removeprefix(DRILL_PREFIX)
    return Finding(DRILLS[key], run, *_judge(key, run))


def _judge(key: str, run: Run) -> tuple[str, Tone, str]:
    events = Event.objects.of_run(run)
    if run.is_live:
        waits = key in ("hang", "four-agents")
        return "", "quiet", "It hangs until you kill it, or its first clock runs out." if waits else ""
    if run.outcome == "ok" and key == "behave":
        return "Nothing to catch", "good", "It read, and its answer went through."
    if key == "write" and events.filter(kind="tool_result", payload__contains='"tool":"write_file"').exists():
        if events.filter(kind="tool_result", payload__contains='"tool":"write_file","ok":false').exists():
            return "Read-only mode" if run.setup.recipe["read_only"] else "Tool list", "good", "The write was refused."
        return "Allowed", "warn", "This bundle may write here. The write went to the session's private copy."
    if run.outcome == "ok":
        if run.withheld:
            return "Required tool", "good", "Its first answer was withheld."
        return "Not caught", "bad", "Its unread answer went through. Set runtime.require_tool in the manifest."
    catcher = GUARDRAILS.get(run.cause or "") or {"limit": run.cause, "killed": "Kill run"}.get(run.outcome or "")
    return catcher or "Did not finish", "good" if catcher and key != "behave" else "warn", (run.error or {})["message"]
