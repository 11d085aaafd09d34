"""What calls for a notice. Each function runs in the transaction that stores its cause.

A notice holds names and numbers, and nothing that a person, a model or a file has said: not even an error's message,
which may quote them. A run that ends well, within its budgets, makes no query here.
"""

from collections.abc import Iterable

from runs import budgets
from runs.budgets import Budget
from runs.config import policy
from runs.config.cache import ConfigCache
from runs.kernel.documents.host_schema import NoticeType, Receiver
from runs.kernel.record.ending import Ending
from runs.kernel.record.past import Approval
from runs.kernel.text import Json
from runs.models import Run
from runs.models.outbox import Notice

NEAR_PERCENT = 80


def run_ended(run_id: str, ending: Ending) -> None:
    """Whoever kills a run knows of it, so that is no failure to report."""
    error = ending.error
    if not error or error["code"] == "run/killed" or not _receivers():
        return
    run = _load(run_id)
    details = {"code": error["code"], "limit": error.get("limit"), "charged_microusd": ending.charged_microusd}
    _tell_of_run("run_failed", "", run, {"outcome": ending.outcome}, details)
    payer = budgets.payer_of(run.tenant_id, run.owner)
    for budget in budgets.in_force([payer])[payer]:
        budget.read_use()
        if ending.outcome == "lost":  # Its calls in flight have just been charged, by no round of draws.
            budgets_read([budget])
        if budget.name == error.get("limit"):
            _tell_of_budget("budget_spent", budget)


def approval_requested(run_id: str, approval: Approval) -> None:
    if _receivers():
        details = {"tool": approval.tool}
        _tell_of_run("approval_requested", approval.id, _load(run_id), {"approval_id": approval.id}, details)


def budgets_read(read: Iterable[Budget]) -> None:
    """Each with its use as this transaction leaves it."""
    for budget in read:
        if budget.settled and budget.settled * 100 >= budget.limit * NEAR_PERCENT:
            _tell_of_budget("budget_near", budget)
            if not budget.left:
                _tell_of_budget("budget_spent", budget)


def _receivers() -> dict[str, Receiver]:
    """Those in force, without their secrets."""
    return ConfigCache.current().get(_load_receivers)


def _load_receivers() -> dict[str, Receiver]:
    entries = policy.export(policy.revision()).get("notify", {})
    return {name: Receiver.model_validate(entry) for name, entry in entries.items()}


def _load(run_id: str) -> Run:
    return Run.objects.only("tenant", "session", "owner", "bundle", "model", "private").get(id=run_id)


def _tell_of_run(type: NoticeType, cause: str, run: Run, outline: Json, details: Json) -> None:
    """Of a private run, only the outline is told. A drill fails on purpose, and anyone may start one."""
    if run.is_drill:
        return
    data = {"tenant": run.tenant_id, "run_id": run.id, "session_id": run.session_id, "private": run.private} | outline
    if not run.private:
        data |= {"bundle": run.bundle} | details
    _store(type, f"{run.id} {cause}", data)


def _tell_of_budget(type: NoticeType, budget: Budget) -> None:
    start, end = budgets.span(budget.period)
    cause = f"{budget.payer} {budget.name} {start:%F}"
    if type == "budget_spent":
        cause += f" {budget.limit}"  # One that is raised can be spent again.
    data = {
        "tenant": None if budget.payer == budgets.VISITORS else budget.payer,
        "budget": budget.name,
        "period": budget.period,
        "unit": budget.unit,
        "limit": budget.limit,
        "charged": budget.settled,
        "resets_at": end.isoformat(),
    }
    _store(type, cause, data)


def _store(type: NoticeType, cause: str, data: Json) -> None:
    names = [name for name, receiver in _receivers().items() if receiver.wants(type, data["tenant"])]
    notices = [Notice(receiver=name, cause=f"{type} {cause}", type=type, data=data) for name in names]
    for notice in notices:
        notice.due_at = notice.created_at
    Notice.objects.bulk_create(notices, ignore_conflicts=True)
