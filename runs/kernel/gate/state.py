"""What all the agents of one run share."""

import asyncio
import itertools
from collections import Counter
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Any, TypeVar

from runs.kernel.errors import Stop
from runs.kernel.limits.meters import Meters
from runs.kernel.providers.base import Provider
from runs.kernel.record.ledger import Ledger
from runs.kernel.record.recorder import Recorder
from runs.kernel.record.trace import Trace
from runs.kernel.terms.terms import RunSpec
from runs.kernel.workspace import OpenWorkspace

T = TypeVar("T")


class RunState:
    def __init__(self, spec: RunSpec, recorder: Recorder) -> None:
        self.spec, self.terms, self.recorder = spec, spec.terms, recorder
        self.meters = Meters(spec.terms.limits)
        private = spec.terms.agent.manifest.events.policy == "private"
        self.trace = Trace(
            spec.run_id, spec.last_seq, self.meters, recorder.event, spec.terms.keyring.scrub_json, private
        )
        self.ledger = Ledger()
        self.calls: Counter[str] = Counter()
        self.call_numbers = itertools.count(1)
        self.in_flight = self.withheld = 0
        self.deadlines: dict[str, float] = {}  # Of the run's clocks, by the event loop's time.
        self.providers: dict[str, Provider] = {}
        self.workspace: OpenWorkspace | None = None
        self.cleanup = AsyncExitStack()  # Unwound after the work has ended, however it ended, and never cancelled.
        self.halted_by: Stop | None = None
        self.kill_recorded = False
        self.task: asyncio.Task[Any] | None = None
        self._shared: dict[object, Any] = {}

    def halt(self, stop: Stop) -> None:
        """End the whole run now. The first cause stands, and nothing inside the run can undo it."""
        if self.halted_by is None:
            self.halted_by = stop
            if self.task and self.task is not asyncio.current_task():
                self.task.cancel()

    def make_private(self) -> None:
        if not self.trace.private:
            self.trace.private = True
            self.recorder.make_private()

    def shared(self, make: Callable[["RunState"], T]) -> T:
        """The run's one `make(state)`, made on first use."""
        if make not in self._shared:
            self._shared[make] = make(self)
        made: T = self._shared[make]
        return made
