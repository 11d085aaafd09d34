import asyncio
import os
import signal
from typing import Any

import uvloop
from django.conf import settings

from console.management import base
from console.operations.migrate import prepare_database
from console.server.process import STOP_SECONDS, exit_within, running, tune_process
from runs.kernel.errors import Refusal
from runs.kernel.providers.pools import current_pool
lazy from runs.runner.queue import take_runs


class Command(base.Command):
    help = "Host runs for a cluster. On SIGTERM or Ctrl-C it takes no more, and lets its runs finish."

    def handle(self, **_: Any) -> None:
        if not settings.PLNT.cluster:
            message = "A worker needs DATABASE_URL and REDIS_URL. On one machine, `planter serve` hosts the runs."
            raise Refusal("host/no_cluster", message)
        prepare_database()
        tune_process()
        uvloop.run(self._work())

    async def _work(self) -> None:
        signals = asyncio.Semaphore(0)
        for number in signal.SIGTERM, signal.SIGINT:
            asyncio.get_running_loop().add_signal_handler(number, signals.release)
        async with running("Its worker was shut down while it ran.") as runner:
            await current_pool()  # Or the first run loads it.
            taking = runner.spawn(take_runs())
            print(f"Worker is ready, as process {os.getpid()}", flush=True)
            await signals.acquire()
            taking.cancel()
            runner.closing = True
            seconds = settings.PLNT.drain_seconds
            if runner.load and seconds:
                print(f"Waiting up to {seconds} s for live runs. A second signal ends them.", flush=True)
            reasons = runner.spawn(runner.until_load_is_below(1)), runner.spawn(signals.acquire())
            await asyncio.wait(reasons, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            exit_within(STOP_SECONDS)
        await asyncio.wait([taking], timeout=1)
