"""The parts of the run view that are loaded only when someone opens them."""

from asgiref.sync import async_to_sync
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from runs.access import Caller, caller_of, not_found
from runs.config import bundles, policy
from runs.kernel.text import Json
from runs.kernel.workspace import review_changes
from runs.models import BundleVersion, Run
from runs.timeline import spending as money
from runs.timeline import steps
from runs.timeline.request import SentRequest
from runs.timeline.rows import rows_html
from runs.timeline.usage import limit_rows


def _number(request: HttpRequest, name: str) -> int | None:
    text = request.GET.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 16 else None


def wanted_step(request: HttpRequest, run: Run) -> steps.Step | None:
    seq = _number(request, "step")
    return None if seq is None else steps.step_at(run, seq)


def versions_of(caller: Caller, run: Run) -> Json:
    """The bundle's version that ran, and the one whose limits it had if that is another."""
    ran, limits_from = run.setup.version, run.setup.recipe["root"].get("limits_from")
    current = bundles.visible_to(caller).filter(name=run.bundle).values_list("current", flat=True).first()
    return {
        "ran": ran,
        "label": ran.load().manifest.meta.version,
        "has_page": current == ran.id or (current and caller.is_admin and not ran.is_draft),
        "limits": BundleVersion.objects.filter(id=limits_from).only("digest").first(),
    }


@require_safe
def spending(request: HttpRequest, run_id: str) -> HttpResponse:
    run = caller_of(request).run(run_id)
    agents = money.by_agent(run)
    context = {"run": run, "agents": agents, "results": money.costliest_results(run)}
    totals = {name: sum(agent[name] for agent in agents) for name in ("held", "bounded", "cached", "saved")}
    return render(request, "run/money.html", context | totals | {"lost": -totals["saved"]})


@require_safe
def limits(request: HttpRequest, run_id: str) -> HttpResponse:
    run = caller_of(request).run(run_id)
    return render(request, "run/limits.html", {"run": run, "limits": limit_rows(run)})


@require_safe
def changes(request: HttpRequest, run_id: str) -> HttpResponse:
    caller = caller_of(request)
    session = caller.session(caller.run(run_id).session_id)
    mask = policy.keyring_of(policy.host_in_force()).mask
    review = async_to_sync(review_changes)(settings.PLNT.home, session.id, session.tenant_id or "", mask)
    return render(request, "run/changes.html", {"review": review})


@require_safe
def rows(request: HttpRequest, run_id: str) -> HttpResponse:
    """For the page of a run that continues this one."""
    run = caller_of(request).run(run_id)
    return HttpResponse(rows_html(run.get_absolute_url(), steps.load_timeline(run).rows, f"{run.id}-"))


@require_safe
def sent(request: HttpRequest, run_id: str) -> HttpResponse:
    """What one model call was sent: a page of its messages, or with `message` more of one."""
    caller = caller_of(request)
    run = caller.run(run_id)
    caller.session(run.session_id)  # The conversation holds the session's earlier runs too.
    step = wanted_step(request, run)
    if step is None or "position" not in step.fields:
        raise not_found("model call")
    asked = SentRequest(run, step.fields["branch"], step.fields["position"])
    context: Json = {"url": f"{request.path}?step={step.seq}", "run": run, "sent": asked}
    if (number := _number(request, "message")) is not None:
        return render(
            request, "run/sent_text.html", context | {"piece": asked.more_of(number, _number(request, "from"))}
        )
    before = _number(request, "before")
    template = "run/sent.html" if before is None else "run/sent_messages.html"
    return render(request, template, context | {"page": asked.page(before), "step": step})


VIEWS = spending, limits, changes, rows, sent
