"""The page "Test my guardrails": every drill against one bundle, under the real policy."""

from dataclasses import replace
from urllib.parse import urlencode

from asgiref.sync import async_to_sync
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from console.views.base import signed_in
from console.views.bundles.findings import JUDGES, finding_of
from console.views.bundles.pages import visible_bundle
from playground.menu import FIRST_WORKSPACE, Menu
from playground.picks import EVERY_TOOL, Picks
from runs import service
from runs.access import address_of_request, caller_of
from runs.kernel.documents.bundle import PARENT
from runs.kernel.documents.host import DRILL_PREFIX
from runs.kernel.providers.drills import DRILLS

MESSAGE = "This is a guardrail drill."


@signed_in
def test_guardrails(request: HttpRequest, name: str) -> HttpResponse:
    row, caller = visible_bundle(request, name), caller_of(request)
    if request.method == "POST":
        drills = [key for key in JUDGES if DRILLS[key].agents == 1 or name == PARENT]
        # Nobody is there to approve a drill's write, so no tool is ticked.
        picks = Picks(request.POST.get("tenant", ""), name, FIRST_WORKSPACE, writes=True, listed=(EVERY_TOOL,))
        news = [
            Menu(caller, picks).but(model=DRILL_PREFIX + key).new_run(MESSAGE, address_of_request(request))
            for key in drills
        ]
        started = [async_to_sync(service.start_run)(replace(new, is_listed=False)).run_id for new in news]
        return redirect(f"{request.path}?{urlencode({'run': started}, doseq=True)}")
    wanted = request.GET.getlist("run")[: len(JUDGES)]
    runs = (
        caller.runs()
        .filter(id__in=wanted, bundle=name, model__in=[DRILL_PREFIX + key for key in JUDGES])
        .order_by("id")
    )
    findings = [finding_of(run) for run in runs.select_related("setup")]
    context = {"row": row, "findings": findings, "is_live": any(finding.run.is_live for finding in findings)}
    template = "console/drill_results.html" if "hx-request" in request.headers else "console/drills.html"
    return render(request, template, context)
