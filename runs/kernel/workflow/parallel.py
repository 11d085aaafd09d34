"""`pmap` and `pcalls`: the half that runs in the sandbox, and the host's half, which keeps their clocks."""

import asyncio
import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from runs.kernel.gate.gate import Gate
from runs.kernel.interpreter.execution import Call, Raise
from runs.kernel.interpreter.pending import Group, Later

FORK, FAIL, JOIN = "_planter_fork", "_planter_fail", "_planter_join"
DEEPEST = 100
_TIMEOUT = "parallel_timeout_ms"

# Each lane takes the next item until none is left. A branch holds no slot, so nesting cannot deadlock.
# There is no `try`, since Monty forgets where an exception arose once it has passed through one.
# Built-ins are bound as defaults, since a workflow may use their names for its own globals.
PRELUDE = """
import asyncio as _planter_asyncio

async def pmap(function, items, *, _enumerate=enumerate):
    waiting = [*_enumerate(items)][::-1]
    results = [None for _ in waiting]

    def failed():
        return [each for each in lanes if each.done() and each.exception() is not None]

    async def lane():
        while waiting and not failed():
            index, item = waiting.pop()
            results[index] = await function(item)

    if not waiting:
        return results
    token, width = await _planter_fork()
    lanes = [_planter_asyncio.create_task(lane()) for _ in waiting[:width]]
    await _planter_asyncio.wait(lanes, return_when="FIRST_EXCEPTION")
    if first := failed():
        _planter_fail(token)
        await _planter_asyncio.wait(lanes)
    await _planter_join(token)
    if first:
        await first[0]
    return results

async def pcalls(functions, *, _pmap=pmap):
    return await _pmap(lambda function: function(), functions)
"""


class _Clock:
    def __init__(self, gate: Gate) -> None:
        self._gate, self._started = gate, time.monotonic()
        self._timer = asyncio.get_running_loop().call_later(gate.limit(_TIMEOUT) / 1000, gate.breach, _TIMEOUT)

    def stop(self) -> None:
        self._timer.cancel()
        self._gate.meters.note(_TIMEOUT, round((time.monotonic() - self._started) * 1000))


class Parallel:
    def __init__(self, gate: Gate) -> None:
        self._gate, self._tokens = gate, itertools.count()
        self._open: dict[int, tuple[Group, _Clock]] = {}
        self._calls = 0
        self._overlap: _Clock | None = None

    def answer(self, call: Call) -> Later | None:
        if call.name == FORK:
            if call.group.depth >= DEEPEST:  # Each branch has a fresh stack, so Monty's own limit never binds.
                raise Raise(RecursionError(f"pmap and pcalls may be nested at most {DEEPEST} deep"))
            group = Group(call.group, call.group.depth + 1)
            return Later(self._fork(group), group, order=0)
        token = call.args[0] if call.args else None
        if not isinstance(token, int) or token not in self._open:
            raise Raise(RuntimeError(f"{call.name} is for pmap's own use"))
        group, clock = self._open[token]
        if call.name == FAIL:
            group.stop()
            return None
        del self._open[token]
        clock.stop()
        group.stopped = False  # A task that a branch left behind may yet be awaited outside it.
        return Later(asyncio.sleep(0), group.outer, order=0)

    @contextmanager
    def in_flight(self) -> Iterator[None]:
        """Calls that overlap by other means, such as `asyncio.gather`, are on the same clock until all have ended."""
        self._calls += 1
        if self._calls > 1 and not self._overlap:
            self._overlap = _Clock(self._gate)
        try:
            yield
        finally:
            self._calls -= 1
            if self._overlap and not self._calls:
                self._overlap.stop()
                self._overlap = None

    def close(self) -> None:
        for _, clock in self._open.values():
            clock.stop()

    async def _fork(self, group: Group) -> Any:
        token = next(self._tokens)
        self._open[token] = group, _Clock(self._gate)
        return token, self._gate.limit("live_provider_tasks")
