"""Room among a run's calls in flight."""

import asyncio
from collections.abc import Sequence

from runs.kernel.gate.state import RunState
from runs.kernel.limits.meters import Meters

_LIMIT = "live_provider_tasks"


class Slots:
    """One agent's. `async with` waits for one, and holds it."""

    def __init__(self, run: RunState, meters: Meters, outer: Slots | None) -> None:
        self._run = run
        # The agent's own come first, so that it holds none of the run's while it waits.
        self._pools: list[asyncio.Semaphore] = list(outer._pools) if outer else []
        if own := meters.limits.get(_LIMIT):
            self._pools.insert(0, asyncio.Semaphore(own))

    async def __aenter__(self) -> None:
        run, taken = self._run, []
        try:
            for pool in self._pools:
                await pool.acquire()
                taken.append(pool)
            if run.halted_by:
                raise run.halted_by
        except BaseException:
            _release(taken)
            raise
        run.in_flight += 1
        run.meters.note(_LIMIT, run.in_flight)

    async def __aexit__(self, *_: object) -> None:
        self._run.in_flight -= 1
        _release(self._pools)


def _release(pools: Sequence[asyncio.Semaphore]) -> None:
    for pool in pools:
        pool.release()
