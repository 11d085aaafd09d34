"""The rows of a run that waits for a person.

A pause and a decision both lock the run's row first. So whichever comes second sees the other, and puts the run back
in the queue: no decision is missed, and none is made twice.
"""

from collections.abc import Callable
from dataclasses import asdict
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from runs.access import not_found
from runs.journal.recovery import close_unattended
from runs.kernel.errors import Refusal, Stop
from runs.kernel.record import past
from runs.models import Approval, AuditEntry, Run, Runner
from runs.notices import causes

PATIENCE = timedelta(days=1)
_EXPIRED_AT_ONCE = 100


def ask(run_id: str, approval: past.Approval) -> None:
    row = Approval(run_id=run_id, asked_at=timezone.now(), **asdict(approval))
    Approval.objects.bulk_create([row], ignore_conflicts=True)
    causes.approval_requested(run_id, approval)


def withdraw(approval_id: str) -> None:
    Approval.objects.filter(id=approval_id, allow=None).delete()


def decisions(approval_ids: list[str]) -> list[past.Decision]:
    return Approval.objects.filter(id__in=approval_ids).decisions()


def pause(run_id: str, standing: past.Pause, runner: str | None) -> None:
    this = Run.objects.live().filter(id=run_id)
    run = this.select_for_update().only("kill_by").first()
    if run is None:
        return
    Approval.objects.filter(run=run_id, allow=None).exclude(id__in=standing.awaited).delete()
    awaited = list(Approval.objects.filter(id__in=standing.awaited).only("allow", "asked_at"))
    if awaited and all(each.allow is None for each in awaited):
        this.update(status="waiting", waiting_since=awaited[0].asked_at, runner=runner, pause=standing)
    else:
        this.update(status="queued", runner=runner, pause=standing)
    if run.kill_by:
        close_unattended(this, Stop.requested(run.kill_by))


@transaction.atomic
def decide(run_id: str, decision: past.Decision, requeue: Callable[[], None] | None = None) -> None:
    """Raises `Refusal` if it comes second. `requeue` is called if the run now needs a runner."""
    run = Run.objects.select_for_update().only("ended_at", "waiting_since", "runner", "tenant").get(id=run_id)
    approval = run.approvals.filter(id=decision.id).defer("args", "diff").first()
    if approval is None:
        raise not_found("approval")
    if approval.allow is not None:
        message = f"This call was {'allowed' if approval.allow else 'denied'} already, by {approval.by}."
        raise Refusal("approval/decided", message, 409)
    if not run.is_live:
        raise Refusal("approval/run_ended", "The run has ended, so this call will not be made.", 409)
    _store(run, approval, decision)
    if run.waiting_since:
        # A command that waits at a terminal keeps its run, for as long as it lives.
        runner = run.runner if Runner.objects.filter(id=run.runner).exists() else None
        Run.objects.filter(id=run_id).update(status="queued", waiting_since=None, runner=runner)
        if requeue and runner is None:
            requeue()


def _store(run: Run, approval: Approval, decision: past.Decision) -> None:
    for_run = decision.allow and decision.for_run
    covered = run.approvals.filter(tool=approval.tool, allow=None) if for_run else run.approvals.filter(id=approval.id)
    covered.update(allow=decision.allow, for_run=for_run, by=decision.by, note=decision.note, decided_at=timezone.now())
    detail = f"{approval.tool}, for the rest of the run" if for_run else approval.tool
    AuditEntry.note(decision.by, "run.allow" if decision.allow else "run.deny", run.id, run.tenant_id, detail)


def close_unanswered() -> list[str]:
    """Returns the sessions whose runs were closed."""
    overdue = Run.objects.waiting().filter(waiting_since__lt=timezone.now() - PATIENCE)
    hint = "Continue the run to be asked again."
    stop = Stop("error", "approval/unanswered", "Nobody allowed or denied its call within a day.", hint)
    ids = overdue.order_by("waiting_since").values_list("id", flat=True)[:_EXPIRED_AT_ONCE]
    closed = [close_unattended(overdue.filter(id=run_id), stop, wait=False) for run_id in ids]
    return [session_id for session_id in closed if session_id]
