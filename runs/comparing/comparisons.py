"""Making, finding and stopping comparisons."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet

from runs import db, service
from runs.access import Caller, not_found
from runs.comparing import tasks, variants
from runs.comparing.tasks import MOST_TASKS, TaskSpec
from runs.comparing.variants import VariantSpec
from runs.config.prepare import SessionOptions, place_of
from runs.kernel.errors import Refusal
from runs.kernel.limits.units import MOST, dollars, parse_as
from runs.kernel.tools.bubblewrap import sandbox_problem
from runs.models import AuditEntry, ComparedTask, Comparison, Run, Trial, Variant

MOST_VARIANTS = 4
MOST_REPEATS = 20
MOST_AT_ONCE = 16
MOST_RUNS = 10_000
MOST_LIVE = 10  # Of one tenant's comparisons.
AT_ONCE = 4


@dataclass(frozen=True)
class Plan:
    tenant: str | None
    tasks: Sequence[TaskSpec]
    variants: Sequence[VariantSpec]
    cap_microusd: int
    repeats: int = 1
    concurrency: int = AT_ONCE
    title: str = ""
    workspace: str | None = None  # For tasks that name none. The operator may give a `folder` instead.
    folder: str | None = None

    @property
    def runs(self) -> int:
        return len(self.tasks) * len(self.variants) * self.repeats


def parse_cap(text: str) -> int:
    """Dollars, with or without their sign. Raises `ValueError`."""
    try:
        return parse_as("money", f"${text.strip().removeprefix('$')}")
    except ValueError:
        raise ValueError("Type an amount of dollars, such as 2.50.") from None


def create(caller: Caller, plan: Plan, runner: str | None = None) -> Comparison:
    """Stores it, for `runner` or else for any server to carry out. Raises `Refusal`, and then nothing has run."""
    tasks.require_access(caller, plan.tenant)
    _check_size(plan)
    specs = [replace(task, workspace=task.workspace or plan.workspace) for task in tasks.scrubbed(plan.tasks)]
    _check_commands(specs, plan.folder)
    first_in = _first_task_by_workspace(plan.tenant, specs)
    chosen = [_admitted(caller, plan, number, first_in) for number in range(len(plan.variants))]
    comparison = Comparison(
        tenant_id=plan.tenant,
        owner=caller.id,
        owner_name=caller.name,
        private=any(map(variants.is_private, chosen)),
        title=plan.title or (specs[0].name if len(specs) == 1 else f"{len(specs):,} tasks"),
        repeats=plan.repeats,
        concurrency=plan.concurrency,
        folder=plan.folder,
        cap_microusd=plan.cap_microusd,
        runner=runner,
    )
    _store(comparison, specs, chosen)
    return comparison


def _check_size(plan: Plan) -> None:
    ranges = {
        "tasks": (len(plan.tasks), 1, MOST_TASKS),
        "variants": (len(plan.variants), 1, MOST_VARIANTS),
        "repeats": (plan.repeats, 1, MOST_REPEATS),
        "concurrency": (plan.concurrency, 1, MOST_AT_ONCE),
        "cap_microusd": (plan.cap_microusd, 0, MOST),
        "runs (tasks by variants by repeats)": (plan.runs, 1, MOST_RUNS),
    }
    for name, (value, least, most) in ranges.items():
        if not least <= value <= most:
            raise Refusal("request/invalid", f"{name}: must be {least} to {most:,}, not {value:,}.")


def _check_commands(specs: Sequence[TaskSpec], folder: str | None) -> None:
    """Before any money is spent on runs that could not be checked."""
    commanding = [task for task in specs if any("command" in check for check in task.checks)]
    if not commanding:
        return
    if homeless := next((task for task in commanding if not (task.workspace or folder)), None):
        raise Refusal("request/invalid", f"The task {homeless.name!r} checks a command, so it needs a workspace.")
    problem = (
        "This host runs no commands, since PLNT_READ_ONLY is on." if settings.PLNT.read_only else sandbox_problem()
    )
    if problem:
        raise Refusal("application/tool_unavailable", f"The task {commanding[0].name!r} checks a command. {problem}")


def _first_task_by_workspace(tenant: str | None, specs: Sequence[TaskSpec]) -> dict[str | None, TaskSpec]:
    first_in: dict[str | None, TaskSpec] = {}
    for task in specs:
        if task.workspace not in first_in:
            with _about(f"The task {task.name!r}"):
                place_of(SessionOptions(tenant, workspace=task.workspace))
            first_in[task.workspace] = task
    return first_in


def _admitted(caller: Caller, plan: Plan, number: int, first_in: dict[str | None, TaskSpec]) -> Variant:
    name = f"Variant {Variant(number=number).letter}"
    with _about(name):
        variant = variants.resolve(caller, plan.tenant, plan.variants[number], number)
    for workspace, task in first_in.items():
        with _about(name if workspace or plan.folder else f"{name}, on the task {task.name!r}"):
            variants.admit(plan.tenant, variant, workspace, plan.folder)
    return variant


@contextmanager
def _about(subject: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise replace(refusal, message=f"{subject}: {refusal.message}") from None


@transaction.atomic
def _store(comparison: Comparison, specs: Sequence[TaskSpec], chosen: list[Variant]) -> None:
    db.lock_shared_counts()
    if Comparison.objects.filter(tenant=comparison.tenant_id, ended_at=None).count() >= MOST_LIVE:
        raise Refusal("host/overloaded", f"{MOST_LIVE} comparisons are under way. Wait for one, or kill it.", 429)
    comparison.save(force_insert=True)
    for variant in chosen:
        variant.comparison = comparison
    Variant.objects.bulk_create(chosen)
    copies = [ComparedTask(comparison=comparison, number=n, **task.as_json()) for n, task in enumerate(specs)]
    ComparedTask.objects.bulk_create(copies, batch_size=100)
    # In the order in which they run, so that one which is cut short has given each variant the same tasks.
    order = product(range(comparison.repeats), range(len(specs)), range(len(chosen)))
    trials = [Trial(comparison=comparison, repeat=repeat, task=task, variant=each) for repeat, task, each in order]
    Trial.objects.bulk_create(trials, batch_size=1000)
    detail = f"{len(trials):,} runs, capped at {dollars(comparison.cap_microusd)}"
    AuditEntry.note(comparison.owner_name, "comparison.start", comparison.id, comparison.tenant_id, detail)


def visible_to(caller: Caller) -> QuerySet[Comparison]:
    if caller.is_admin:
        return Comparison.objects.all()
    return Comparison.objects.filter(Q(owner=caller.id) | Q(private=False), tenant__in=caller.tenants)


def find(caller: Caller, comparison_id: str) -> Comparison:
    if comparison := visible_to(caller).filter(id=comparison_id).first():
        return comparison
    raise not_found("comparison")


@transaction.atomic
def stop(comparison_id: str, cause: str, message: str) -> bool:
    """Start no more runs. Only a kill overrides an earlier cause. False if that changed nothing."""
    db.lock_shared_counts()
    live = Comparison.objects.filter(id=comparison_id, ended_at=None)
    stoppable = live.exclude(stopped="killed") if cause == "killed" else live.filter(stopped=None)
    if not stoppable.update(stopped=cause, stop_message=message):
        return False
    pending = Trial.objects.filter(comparison=comparison_id, state=Trial.State.PENDING)
    pending.update(state=Trial.State.UNCOUNTED, reason="Not run")
    return True


async def kill(caller: Caller, comparison: Comparison) -> bool:
    """With all its live runs. False if it had ended. Whoever may see a comparison may kill it."""
    killed = await db.call(stop, comparison.id, "killed", f"Killed by {caller.name}.")
    runs = await db.read(lambda: list(Run.objects.live().filter(comparison=comparison.id)))
    await asyncio.gather(*(service.kill_run(caller, run) for run in runs))
    if killed:
        await db.call(AuditEntry.note, caller.name, "comparison.kill", comparison.id, comparison.tenant_id)
    return killed
