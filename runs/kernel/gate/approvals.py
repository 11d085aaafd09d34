"""Calls that wait for a person.

Other work goes on meanwhile. Once there is none, the run pauses: it stores what it has used, and leaves its runner. A
decision brings it back, and it runs again from the top, on its transcript, until it reaches the same call.
"""

import asyncio
import time

from runs.kernel.gate.gate import Gate
from runs.kernel.gate.state import RunState
from runs.kernel.record.past import Approval, Decision

LOOK_SECONDS = 0.1  # How often decisions are looked for, and how long a run must be idle to pause.
CATCH_UP_SECONDS = 5  # How long a run that has come back may take to reach a call that was decided.


class Approvals:
    """Of one run: get it by `RunState.shared`."""

    def __init__(self, run: RunState) -> None:
        self._run = run
        self._gate = Gate(run, run.terms.root.bundle.name, run.meters)
        self._decided: dict[str, Decision] = {}
        self._open = set(run.before.awaited)
        self._unclaimed: set[str] = set()  # Decided, and not yet reached again.
        self._waiting: dict[str, asyncio.Future[Decision]] = {}
        self._watching: asyncio.Task[None] | None = None

    def take(self, decision: Decision) -> None:
        self._decided[decision.id] = decision
        if decision.id not in self._open:
            return
        self._open.remove(decision.id)
        about = {"allow": decision.allow, "by": decision.by, "note": decision.note, "for_run": decision.for_run}
        self._gate.record("approval_decided", {"id": decision.id, "tool": decision.tool} | about)
        if (waiter := self._waiting.pop(decision.id, None)) and not waiter.done():
            waiter.set_result(decision)
        else:
            self._unclaimed.add(decision.id)

    def standing(self, approval: Approval) -> Decision | None:
        """The decision on this very call, or else one that allows its tool for the run."""
        self._unclaimed.discard(approval.id)
        for_run = (each for each in self._decided.values() if each.for_run and each.tool == approval.tool)
        return self._decided.get(approval.id) or next(for_run, None)

    async def wait_for(self, gate: Gate, approval: Approval) -> None:
        if approval.id not in self._open:
            self._open.add(approval.id)
            self._run.recorder.ask(approval)
            shown = {"id": approval.id, "tool": approval.tool, "args": approval.args, "diff": approval.diff}
            gate.record("approval_requested", shown)
        waiter = self._waiting[approval.id] = asyncio.get_running_loop().create_future()
        if self._watching is None or self._watching.done():
            self._watching = asyncio.create_task(self._watch())
            self._run.cleanup.callback(self._watching.cancel)
        try:
            await waiter
        finally:
            if self._waiting.pop(approval.id, None) and not self._run.halted_by:  # Its branch was stopped.
                self._open.discard(approval.id)
                self._run.recorder.withdraw(approval.id)

    async def _watch(self) -> None:
        run, started = self._run, time.monotonic()
        while self._waiting and not run.halted_by:
            activity, quiet_since = run.transcript.activity, time.monotonic()
            was_busy = run.at_work.count
            await asyncio.sleep(LOOK_SECONDS)
            for decision in await run.recorder.decisions(list(self._open)):
                self.take(decision)
            is_catching_up = self._unclaimed and time.monotonic() - started < CATCH_UP_SECONDS
            is_idle = not (was_busy or run.at_work.count or is_catching_up) and run.transcript.activity == activity
            if self._waiting and is_idle:
                run.pause(sorted(self._waiting), quiet_since)
