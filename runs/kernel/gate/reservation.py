"""Taking a reservation from the run's ledger and the budgets that it shares, and settling it.

A call that lacks room only because other calls hold reservations waits its turn. One that would not fit even then is
refused, and if that ends the run, the calls in flight finish first: cut short, they would be charged in full.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, AsyncExitStack, nullcontext
from functools import partial

from runs.kernel.errors import CallFailed, Stop
from runs.kernel.gate.gate import Gate
from runs.kernel.gate.state import Occupancy, RunState
from runs.kernel.limits.meters import Meters
from runs.kernel.record import ledger
from runs.kernel.record.ledger import UNITS, Receipt, Room, Shortage
from runs.kernel.record.prices import Prices


class _Traffic:
    """A run's model calls that wait for room, and those that have it."""

    def __init__(self, run: RunState) -> None:
        self.line = Occupancy()
        self.turns: dict[Meters, asyncio.Lock] = defaultdict(asyncio.Lock)  # A lock is first come, first served.
        self.in_flight: set[int] = set()
        self.is_closing = False  # A refusal will end the run, so no more calls start.
        self._changed = asyncio.Event()

    async def next_change(self) -> None:
        await self._changed.wait()

    def announce_change(self) -> None:
        self._changed.set()
        self._changed.clear()


StopClock = Callable[[], AbstractContextManager[None]]


async def reserve(
    gate: Gate,
    alias: str,
    prices: Prices | None,
    prompt_bound: int,
    output_cap: int,
    stop_clock: StopClock = nullcontext,
) -> Receipt:
    """The caller commits it before the request leaves, and settles it. Raises `Stop` with nothing held.

    The call's own clock stands still while it waits for other calls: that is not the model's doing.
    """
    gate.ensure_running()
    traffic = gate.run.shared(_Traffic)
    held = gate.run.ledger.ask(gate.agent_id, alias, prices, prompt_bound, output_cap)
    ledger.note_peaks(gate.meters, held)
    if traffic.line.count or traffic.is_closing or not ledger.fits(gate.meters, held):
        with stop_clock(), traffic.line:
            await _refuse_if_hopeless(gate, held)
            await _wait_for_own_room(gate, held)
            await _stand_back_if_closing(gate)
    gate.run.ledger.hold(gate.meters, held)
    await _draw(gate, held, stop_clock)
    if traffic.is_closing:
        settle(gate, ledger.free(held))
        with stop_clock():
            await _stand_back_if_closing(gate)
    traffic.in_flight.add(held.attempt)
    gate.run.recorder.receipt(held)
    return held


def settle(gate: Gate, settled: Receipt) -> None:
    gate.run.ledger.settle(gate.meters, settled)
    gate.run.recorder.receipt(settled)
    traffic = gate.run.shared(_Traffic)
    traffic.in_flight.discard(settled.attempt)
    traffic.announce_change()


def rooms(gate: Gate) -> list[Room]:
    """Of every limit and budget on money or tokens that binds this agent. It costs no query."""
    own = [
        Room(name, unit, ledger.left(scope, name))
        for scope in gate.meters.scopes
        for name, unit in UNITS.items()
        if scope.limits.get(name) is not None
    ]
    return own + gate.run.recorder.rooms()


async def _wait_for_own_room(gate: Gate, asked: Receipt) -> None:
    """Under the agent's limits and then the run's, so that a call which its agent holds back delays no other."""
    traffic = gate.run.shared(_Traffic)
    has_waited = False
    async with AsyncExitStack() as turns:
        for scope in reversed(gate.meters.scopes):
            if not (needs := ledger.needs(scope, asked)):
                continue
            turn, lacking = traffic.turns[scope], ledger.lacking(scope, needs)
            if (lacking or turn.locked()) and not has_waited:
                _record_wait(gate, lacking or needs[0])
                has_waited = True
            await turns.enter_async_context(turn)
            while ledger.lacking(scope, needs):
                await _refuse_if_hopeless(gate, asked)
                await traffic.next_change()


async def _refuse_if_hopeless(gate: Gate, asked: Receipt) -> None:
    ledger.note_peaks(gate.meters, asked)
    if hopeless := ledger.hopeless(gate.meters, asked):
        scope, shortage = hopeless
        if scope is not gate.run.meters:
            raise _breach(gate, scope, shortage)
        await _close(gate, lambda: _breach(gate, scope, shortage))


def _breach(gate: Gate, scope: Meters, shortage: Shortage) -> Stop | CallFailed:
    name = shortage.limit
    remaining = ledger.left(scope, name)
    words = shortage.words(scope.limits[name] or 0, remaining)
    was_running = gate.run.halted_by is None
    stop = gate.breach(name, scope, message=f"{words}; {gate.run.terms.cure_for(name)}")
    if was_running and isinstance(stop, Stop):
        stop.needed, stop.remaining, stop.unit = shortage.needed, remaining, shortage.unit
    return stop


async def _draw(gate: Gate, held: Receipt, stop_clock: StopClock) -> None:
    """From the budgets that the run shares with others."""
    recorder = gate.run.recorder
    try:
        if shortage := await recorder.draw(held):
            _record_wait(gate, shortage)
            with stop_clock():
                await recorder.wait_for_room(held)
    except BaseException as error:
        gate.run.ledger.withdraw(gate.meters, held)
        gate.run.shared(_Traffic).announce_change()
        if isinstance(error, Stop) and error.limit:
            with stop_clock():
                await _close(gate, partial(gate.end_run, error))
        elif isinstance(error, Stop):
            gate.end_run(error)
        raise


async def _close(gate: Gate, halt: Callable[[], object]) -> None:
    """Let the calls in flight settle, halt the run, and raise what halted it."""
    await _stand_back_if_closing(gate)
    traffic = gate.run.shared(_Traffic)
    traffic.is_closing = True
    try:
        while traffic.in_flight:
            await traffic.next_change()
    finally:  # Even if this branch is cancelled meanwhile: nothing inside a run can undo a breach.
        halt()
        traffic.announce_change()
    gate.ensure_running()


async def _stand_back_if_closing(gate: Gate) -> None:
    """Then this raises the refusal that ends the run, once it has."""
    traffic = gate.run.shared(_Traffic)
    while traffic.is_closing:
        gate.ensure_running()
        await traffic.next_change()


def _record_wait(gate: Gate, shortage: Shortage) -> None:
    gate.record("waiting_for_room", shortage._asdict())
