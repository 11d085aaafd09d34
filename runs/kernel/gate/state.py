"""What all the agents of one run share."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

from runs.kernel.documents.host import Model
from runs.kernel.errors import Stop
from runs.kernel.limits.meters import Meters
from runs.kernel.providers.base import Provider
from runs.kernel.record.ledger import Ledger
from runs.kernel.record.past import Past, Pause, Tally
from runs.kernel.record.prices import Prices
from runs.kernel.record.recorder import Recorder
from runs.kernel.record.trace import Trace
from runs.kernel.record.transcript import ROOT, Transcript
from runs.kernel.terms.terms import RunSpec
from runs.kernel.workspace import OpenWorkspace


@dataclass
class Clock:
    """A budget of time, some of which may have been used before the run waited."""

    seconds: float
    used_before: float
    started: float

    def used(self, now: float | None = None) -> float:
        return self.used_before + max(0, (now or time.monotonic()) - self.started)

    @property
    def left(self) -> float:
        return self.seconds - self.used()


@dataclass
class Account:
    """What one agent is using."""

    meters: Meters
    steps: int = 0
    tokens: int = 0
    seconds_before: float = 0
    wall: Clock | None = None

    def tally(self, now: float) -> Tally:
        seconds = self.wall.used(now) if self.wall else self.seconds_before
        return Tally(self.steps, self.tokens, seconds, self.meters.counts())


class OpenModel(NamedTuple):
    alias: str
    settings: Model
    provider: Provider
    prices: Prices | None


class Occupancy:
    """Counts the blocks that are inside it."""

    count = 0

    def __enter__(self) -> None:
        self.count += 1

    def __exit__(self, *_: object) -> None:
        self.count -= 1


class RunState:
    def __init__(self, spec: RunSpec, recorder: Recorder, past: Past) -> None:
        self.spec, self.terms, self.recorder = spec, spec.terms, recorder
        self.before = past.pause or Pause()
        self.meters = Meters(spec.terms.limits)
        self.meters.peaks.update(self.before.peaks)
        keyring = spec.terms.keyring
        self.transcript = Transcript(spec.run_id, recorder.entry, keyring.scrub, past.job)
        if past.history:
            self.transcript.positions.setdefault(ROOT, past.history[-1].position + 1)
        self.trace = Trace(
            self.transcript, spec.last_seq, self.meters, recorder.event, keyring.scrub_json, spec.terms.is_private
        )
        if past.pause:
            self.trace.go_on_from(**past.pause.trace)
        self.ledger = Ledger(past.receipts)
        self.calls = Counter(self.before.calls)
        self.withheld = self.before.withheld
        self.trips = list(self.before.trips)
        self.told = set(self.before.told)
        self.partial = self.before.partial  # The setting that first made an agent wrap up.
        self.in_flight = 0  # Calls that hold a slot.
        self.at_work = Occupancy()  # Calls that are under way, and wait for no person.
        self.clocks: dict[str, Clock] = {}
        self.models: dict[str | None, OpenModel] = {}
        self.workspace: OpenWorkspace | None = None
        self.cleanup = AsyncExitStack()  # Unwound after the work has ended, however it ended, and never cancelled.
        self.halted_by: Stop | None = None
        self.paused: Pause | None = None
        self.kill_recorded = False
        self.task: asyncio.Task[Any] | None = None
        self._last_call = self.before.last_call
        self._names = dict(self.before.names)
        self._accounts: dict[str, Account] = {}
        self._shared: dict[object, Any] = {}

    def halt(self, stop: Stop) -> None:
        """End the whole run now. The first cause stands, and nothing inside the run can undo it."""
        if self.halted_by is None:
            self.halted_by = stop
            if self.task and self.task is not asyncio.current_task():
                self.task.cancel()

    def pause(self, awaited: list[str], idle_since: float) -> None:
        """Unwind the work, and record nothing of that. No clock has run since `idle_since`."""
        if self.halted_by:
            return
        self.paused = Pause(
            awaited=awaited,
            agents=self.before.agents | {name: each.tally(idle_since) for name, each in self._accounts.items()},
            clocks={name: clock.used(idle_since) for name, clock in self.clocks.items()},
            calls=dict(self.calls),
            last_call=self._last_call,
            withheld=self.withheld,
            trips=self.trips,
            peaks=dict(self.meters.peaks),
            names=self._names,
            partial=self.partial,
            told=sorted(self.told),
            trace=self.trace.standing(),
        )
        self.transcript.is_sealed = True
        self.halt(Stop("error", "run/paused", "The run waits for a person."))

    def account(self, agent_id: str, meters: Meters) -> Account:
        if agent_id not in self._accounts:
            before = self.before.agents.get(agent_id) or Tally()
            meters.restore(before.counts)
            self._accounts[agent_id] = Account(meters, before.steps, before.tokens, before.seconds)
        return self._accounts[agent_id]

    def name_agent(self, bundle: str, branch: str) -> str:
        """An id for an agent that a workflow starts. It keeps it when the run comes back from a wait."""
        return self._names.setdefault(branch, f"{bundle}:{len(self._names) + 1}")

    def next_call(self) -> int:
        self._last_call += 1
        return self._last_call

    def make_private(self) -> None:
        if not self.trace.private:
            self.trace.private = True
            self.recorder.make_private()

    def shared[T](self, make: Callable[[RunState], T]) -> T:
        """The run's one `make(state)`, made on first use."""
        if make not in self._shared:
            self._shared[make] = make(self)
        made: T = self._shared[make]
        return made
