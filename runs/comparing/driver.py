"""Carrying comparisons out.

One process has a comparison at a time, for as long as its lease lasts, and any server takes over one whose process has
gone. All progress is in the database. A trial is claimed in the commit that stores its run, so none is started twice,
and a run that a restart cut short is continued, so nothing that it had finished is paid for or done again.
"""

import asyncio
import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from runs import db, service
from runs.access import Caller
from runs.comparing import comparisons, grading
from runs.comparing.variants import options_for
from runs.journal.admission import NewRun
from runs.kernel.errors import CallFailed, Refusal
from runs.kernel.terms.terms import Terms
from runs.models import ComparedTask, Comparison, Run, Runner, Trial
from runs.runner.consumer import RunnerConsumer

logger = logging.getLogger(__name__)
LOOK_SECONDS = 1
POLL_SECONDS = 0.25
MOST_RUNS_PER_TRIAL = 4  # A run that takes its process down each time must not go on doing so.
_UNFINISHED = Trial.State.PENDING, Trial.State.RUNNING


class Drivers:
    """The comparisons that one server carries out."""

    current: Drivers | None = None

    def __init__(self, runner: RunnerConsumer) -> None:
        self._runner = runner
        self._driving: dict[str, asyncio.Task[None]] = {}

    @classmethod
    def start(cls, runner: RunnerConsumer) -> None:
        drivers = cls.current = cls(runner)
        runner.spawn(db.repeat(drivers._take_up, LOOK_SECONDS))

    @classmethod
    async def look_now(cls) -> None:
        if cls.current:
            await cls.current._take_up()

    async def _take_up(self) -> None:
        if self._runner.closing:
            return
        for comparison_id in await db.call(_adopt, self._runner.lease.id):
            if comparison_id not in self._driving:
                self._driving[comparison_id] = self._runner.spawn(self._drive(comparison_id))

    async def _drive(self, comparison_id: str) -> None:
        try:
            await drive(self._runner, comparison_id)
        except Exception:
            logger.exception("Comparison %s could not be carried on", comparison_id)
            await asyncio.sleep(30 * LOOK_SECONDS)
        finally:
            del self._driving[comparison_id]


def _adopt(runner_id: str) -> list[str]:
    """Returns all that are this runner's. It writes nothing unless there is one to adopt."""
    live = Comparison.objects.filter(ended_at=None)
    runners = dict(live.values_list("id", "runner"))
    if set(runners.values()) - {runner_id}:
        unattended = live.filter(Q(runner=None) | ~Q(runner__in=Runner.objects.values("id")))
        if unattended.exists():
            unattended.update(runner=runner_id)
            runners = dict(live.values_list("id", "runner"))
    return [comparison_id for comparison_id, runner in runners.items() if runner == runner_id]


async def drive(runner: RunnerConsumer, comparison_id: str, *, here: bool = False) -> None:
    """To its end, unless this process loses it first. With `here`, it hosts the runs even in a cluster."""
    driver = await db.read_patiently(_Driver, runner, comparison_id, here)
    await driver.run()


class _Driver:
    def __init__(self, runner: RunnerConsumer, comparison_id: str, here: bool) -> None:
        self._runner, self._lease_id, self._here = runner, runner.lease.id, here
        self._row = Comparison.objects.filter(id=comparison_id)
        self._comparison = comparison = self._row.get()
        self._owner = Caller(comparison.owner, comparison.owner_name)
        self._variants = list(comparison.variants.select_related("version"))
        self._trials = list(comparison.trials.filter(state__in=_UNFINISHED))
        self._is_stopped = comparison.stopped is not None
        self._held_up_by = comparison.held_up_by

    async def run(self) -> None:
        queue = iter(self._trials)
        async with asyncio.TaskGroup() as workers:
            for _ in range(self._comparison.concurrency):
                workers.create_task(self._work(queue))
        if self._is_ours:
            await db.patiently(self._end)

    @property
    def _is_ours(self) -> bool:
        return not self._runner.closing and self._runner.lease.id == self._lease_id

    def _end(self) -> None:
        if not self._comparison.trials.filter(state__in=_UNFINISHED).exists():
            self._row.filter(ended_at=None).update(ended_at=timezone.now(), held_up_by="")

    async def _work(self, queue: Iterator[Trial]) -> None:
        for trial in queue:
            if not self._is_ours:
                return
            if trial.run_id or not self._is_stopped:
                await self._see_through(trial)

    async def _see_through(self, trial: Trial) -> None:
        task = await db.read_patiently(partial(self._comparison.tasks.get, number=trial.task))
        runs: list[Run] = []
        try:
            if trial.run_id is None:
                await self._start(trial, self._first_run(trial, task))
            runs = await self._until_ended(trial)
            while runs[-1].outcome == "lost" and len(runs) < MOST_RUNS_PER_TRIAL and not self._is_stopped:
                await self._start(trial, self._continuing(trial, task, runs[-1]))
                runs = await self._until_ended(trial)
            await self._grade(trial, runs, task)
        except (Refusal, CallFailed) as refusal:
            trial.state, trial.reason = Trial.State.UNCOUNTED, refusal.message[:200]
        if self._is_ours:
            await db.patiently(self._record, trial, runs)

    def _first_run(self, trial: Trial, task: ComparedTask) -> NewRun:
        comparison = self._comparison
        choice = options_for(comparison.tenant_id, self._variants[trial.variant], task.workspace, comparison.folder)
        return NewRun(
            self._owner, choice, task.message, task.input, private=comparison.private, comparison=comparison.id
        )

    def _continuing(self, trial: Trial, task: ComparedTask, lost: Run) -> NewRun:
        afresh = self._first_run(trial, task)
        return replace(afresh, text=lost.message, session_id=lost.session_id, in_new_session=False, continues=lost)

    async def _start(self, trial: Trial, new: NewRun) -> None:
        """Waits out a pause, a full queue or a database that is away. Raises any other `Refusal`."""
        new.quota = partial(self._claim, trial.id, trial.run_id, new.id)
        while True:
            try:
                await service.start_run(new, here=self._here)
                break
            except db.UNAVAILABLE:
                pass
            except Refusal as refusal:
                if await db.read_patiently(Run.objects.filter(id=new.id).exists):
                    break  # An earlier try was stored, and only its answer was lost.
                if await self._stop_cause() or refusal.status not in (429, 503) or not self._is_ours:
                    raise
                await self._show_hold_up(refusal.message)
            await asyncio.sleep(LOOK_SECONDS)
        trial.run_id = new.id
        await self._show_hold_up("")

    def _claim(self, trial_id: int, earlier_run: str | None, run_id: str, _: Terms) -> None:
        """In the commit that stores the run, under the lock that a stop takes too."""
        trial = Trial.objects.filter(id=trial_id, run_id=earlier_run, state__in=_UNFINISHED)
        may_start = self._row.filter(stopped=None, runner=self._lease_id).exists()
        if not (may_start and trial.update(state=Trial.State.RUNNING, run_id=run_id)):
            raise Refusal("comparison/stopped", "Not run", 409)

    async def _show_hold_up(self, message: str) -> None:
        if message != self._held_up_by:
            self._held_up_by = message
            await db.patiently(partial(self._row.update, held_up_by=message))

    async def _stop_cause(self) -> str | None:
        """One that has gone with its tenant is as good as killed."""
        found = await db.read_patiently(self._row.values_list("stopped").first)
        cause = found[0] if found else "killed"
        self._is_stopped |= cause is not None
        return cause

    async def _until_ended(self, trial: Trial) -> list[Run]:
        """All of the trial's runs, the latest last."""
        latest = Run.objects.filter(id=trial.run_id)
        if hosted := self._runner.hosted.get(trial.run_id or ""):
            await hosted.ended.wait()
        while await db.read_patiently(latest.live().exists):  # It is elsewhere, or waits for a person.
            await asyncio.sleep(POLL_SECONDS)
        taken = Run.objects.filter(session__in=latest.values("session"), comparison=self._comparison.id)
        if runs := await db.read_patiently(lambda: list(taken.order_by("after_seq"))):
            return runs
        raise Refusal("not_found", "Its run was pruned before it could be checked.")

    async def _grade(self, trial: Trial, runs: list[Run], task: ComparedTask) -> None:
        """A command may take minutes, so a kill ends this too."""
        work = asyncio.create_task(grading.grade(trial, runs, task.checks))
        try:
            while not (await asyncio.wait([work], timeout=POLL_SECONDS))[0]:
                if not self._is_ours or await self._stop_cause() == "killed":
                    raise CallFailed("Killed during its checks")
        finally:
            work.cancel()
            await asyncio.wait([work])
        work.result()

    @transaction.atomic
    def _record(self, trial: Trial, runs: list[Run]) -> None:
        if runs:
            db.lock_shared_counts()
            grading.measure(trial, runs)
            if stop := grading.shared_stop(runs[-1]):
                comparisons.stop(trial.comparison_id, *stop)
            if runs[-1].private:
                self._row.update(private=True)
        figures = "state", "outcome", "checks_passed", "microusd", "ms", "steps", "withheld", "reason", "findings"
        still_ours = Trial.objects.filter(id=trial.id, state__in=_UNFINISHED, comparison__runner=self._lease_id)
        still_ours.update(**{name: getattr(trial, name) for name in figures})
