"""Starting and stopping a process that hosts runs."""

import contextlib
import gc
import os
import resource
import sys
import threading
from collections.abc import AsyncIterator

from runs.kernel.interpreter import close_sandboxes
from runs.kernel.providers import close_connections
from runs.runner.consumer import RunnerConsumer
from runs.runner.dispatch import dispatcher

STOP_SECONDS = 7


def tune_process() -> None:
    sys.setswitchinterval(0.001)  # The journal's thread waits this long for the GIL, after each statement.
    # Each live run holds a connection to its model, and often one to a watcher.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 65_536 if hard < 0 else min(hard, 65_536)), hard))


async def start_runner() -> RunnerConsumer:
    gc.freeze()  # What has been imported lives for ever.
    return await RunnerConsumer.start()


async def stop_runner(cause: str) -> None:
    if RunnerConsumer.current:
        await RunnerConsumer.current.shut_down(cause)
    await close_connections()
    await close_sandboxes()
    await dispatcher.finish()


def exit_within(seconds: float) -> None:
    """A thread stuck in a query or a clone must not hold up the exit. Whatever is left open is closed as lost."""
    deadline = threading.Timer(seconds, os._exit, [0])
    deadline.daemon = True
    deadline.start()


@contextlib.asynccontextmanager
async def running(cause_if_cut_short: str) -> AsyncIterator[RunnerConsumer]:
    try:
        yield await start_runner()
    finally:
        await stop_runner(cause_if_cut_short)
