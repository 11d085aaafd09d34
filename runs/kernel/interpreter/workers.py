"""The worker processes. A pool belongs to the process, not to an event loop."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

lazy from pydantic_monty import AsyncMonty, AsyncMontySession

from runs.kernel.interpreter.errors import ProgramError

IDLE_WORKERS = 8  # Kept warm in each pool. Those that a burst leaves beyond them are ended.
NICENESS = 10  # A spinning program yields the processor to the server.


class Worker:
    def __init__(self, session: AsyncMontySession) -> None:
        self.session = session
        self._pid = session.worker_pid  # Monty does not tell it while code is running.
        self.alive = True
        with suppress(OSError):
            if self._pid:
                os.setpriority(os.PRIO_PROCESS, self._pid, NICENESS)

    def kill(self) -> None:
        if self.alive and self._pid:
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
        self.alive = False


class Pool:
    def __init__(self, size: int) -> None:
        self._size, self._idle = size, 0
        self._monty: AsyncMonty | None = None

    async def open(self) -> AsyncMonty:
        if self._monty is None:
            monty = await asyncio.to_thread(lambda: AsyncMonty)  # Its first use loads the library.
            opened = await monty(min_processes=0, max_processes=self._size).__aenter__()
            self._monty = self._monty or opened  # One that lost the race has no workers to end.
        return self._monty

    @asynccontextmanager
    async def worker(self, **options: Any) -> AsyncIterator[Worker]:
        """A worker with a fresh session. Past the pool's size this waits, on the caller's clock."""
        try:
            checkout = (await self.open()).checkout(**options)
            worker = Worker(await checkout.__aenter__())
        except Exception as error:
            raise ProgramError(f"The sandbox could not start: {error}") from error
        self._idle = max(0, self._idle - 1)
        try:
            yield worker
        except asyncio.CancelledError:
            worker.kill()  # Monty would let it go on spinning.
            raise
        finally:
            if self._idle >= IDLE_WORKERS:
                worker.kill()
            self._idle += worker.alive
            await checkout.__aexit__(None, None, None)

    async def close(self) -> bool:
        """Whether it was open."""
        monty, self._monty, self._idle = self._monty, None, 0
        if monty:
            await monty.__aexit__(None, None, None)
        return monty is not None


# Two pools, since a workflow holds its worker while it waits for an evaluation.
WORKFLOWS, EVALUATIONS = Pool(1024), Pool(256)


async def close_sandboxes() -> None:
    """End the workers, before the process exits."""
    if any([await WORKFLOWS.close(), await EVALUATIONS.close()]):
        await asyncio.sleep(0.05)  # Monty's threads abort the process if the interpreter ends under them.
