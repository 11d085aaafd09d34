"""One agent's view of its run: the limits that bind it, and what a breach of each does."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from runs.kernel.errors import CallFailed, Stop
from runs.kernel.gate.state import RunState
from runs.kernel.limits.catalog import CATALOG, WORD_BYTES
from runs.kernel.limits.meters import Meters
from runs.kernel.text import Json

_SLOTS = "live_provider_tasks"


class Gate:
    def __init__(self, run: RunState, agent_id: str, meters: Meters, slots: tuple[asyncio.Semaphore, ...] = ()) -> None:
        self.run, self.agent_id, self.meters = run, agent_id, meters
        self.tokens = 0  # Of this agent's replies so far.
        self.succeeded: set[str] = set()  # Tools that have worked for this agent, or for its programs.
        own_slots = meters.limits.get(_SLOTS)
        self._slots = (asyncio.Semaphore(own_slots), *slots) if own_slots else slots

    def for_agent(self, agent_id: str, own_limits: Mapping[str, int]) -> "Gate":
        return Gate(self.run, agent_id, Meters(own_limits, self.meters), self._slots)

    def record(self, kind: str, payload: Json) -> None:
        overfilled = self.run.trace.record(self.agent_id, kind, payload)
        if overfilled and self.run.halted_by is None:
            self.breach(overfilled, self.run.meters)

    def ensure_running(self) -> None:
        if self.run.halted_by:
            raise self.run.halted_by

    def end_run(self, stop: Stop) -> None:
        """Halt the run for a cause outside it, such as a spent tenant budget or a full disk."""
        if self.run.halted_by is None:
            self.run.halt(stop)
            if stop.limit:
                breach = {"limit": stop.limit, "value": stop.value, "message": stop.message, "fatal": True}
                self.record("limit_exceeded", breach)

    def limit(self, name: str) -> int:
        """The value of a limit that is always on."""
        return self.meters.value(name) or 0

    def seconds_left(self, deadline: asyncio.Timeout) -> float:
        """Until this deadline or any of the run's, whichever comes first."""
        return min([deadline.when() or 0, *self.run.deadlines.values()]) - asyncio.get_running_loop().time()

    def check(self, name: str, amount: int, *, fatal: bool = True) -> None:
        if scope := self.meters.exceeded_by(name, amount):
            raise self.breach(name, scope, fatal=fatal)

    def hold(self, size: int, *, fatal: bool) -> None:
        self.check("provider_heap_words", -(-size // WORD_BYTES), fatal=fatal)

    def count(self, name: str, key: str = "") -> None:
        if scope := self.meters.overdrawn_by(name, 1, key):
            raise self.breach(name, scope)
        self.meters.add(name, 1, key)

    def admit(self, side: str, capability: str) -> None:
        """Count one call by the `workflow` or the `mission` side."""
        self.ensure_running()
        self.count(f"{side}_capability_calls")
        self.count(f"{side}_capability_calls_per_name", capability)
        self.run.calls[capability] += 1

    def breach(
        self, name: str, scope: Meters | None = None, *, fatal: bool = True, message: str | None = None
    ) -> Stop | CallFailed:
        """Record a breach, and return what to raise. A fatal one halts the run here, unless it is one agent's own."""
        scope = scope or self.meters.tightest(name)
        value = scope.limits[name]
        message = message or f"{name} limit {value} was exceeded; {CATALOG[name].cure}"
        stop = Stop("limit", "run/limit_exceeded", message, limit=name)
        if fatal and self.run.halted_by:
            return self.run.halted_by
        if fatal and (scope is self.run.meters or self.agent_id == self.run.terms.root.bundle.name):
            self.run.halt(stop)
        self.record("limit_exceeded", {"limit": name, "value": value, "message": message, "fatal": fatal})
        return stop if fatal else CallFailed(message, name)

    @asynccontextmanager
    async def clock(self, name: str, *, fatal: bool = True) -> AsyncIterator[asyncio.Timeout]:
        """Hold the block to an absolute deadline."""
        started = time.monotonic()
        try:
            async with asyncio.timeout(self.limit(name) / 1000) as deadline:
                yield deadline
        except TimeoutError:
            if not deadline.expired():
                raise
            raise self.breach(name, fatal=fatal) from None
        finally:
            self.meters.note(name, round((time.monotonic() - started) * 1000))

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        """Wait for room among the calls in flight: the agent's own first, so that it holds none of the run's idle."""
        taken = []
        try:
            for slots in self._slots:
                await slots.acquire()
                taken.append(slots)
            self.run.in_flight += 1
            self.meters.note(_SLOTS, self.run.in_flight)
            self.ensure_running()
            yield
        finally:
            self.run.in_flight -= len(taken) == len(self._slots)
            for slots in taken:
                slots.release()
