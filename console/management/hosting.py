"""Hosting one run in a command's own process, from its start to its end."""

import asyncio
import signal
from collections.abc import Mapping
from dataclasses import replace

from console.management.approving import Approver
from console.management.progress import Progress
from console.server.process import running
from runs import db, service
from runs.access import OPERATOR
from runs.journal.admission import NewRun
from runs.kernel.record.events import Event
from runs.models import Run
from runs.runner.consumer import RunnerConsumer
from runs.watchers import Watcher, follow

INTERRUPTER = replace(OPERATOR, name="Ctrl-C")
LAST_EVENTS_SECONDS = 3


async def see_through(new: NewRun, progress: Progress, approver: Approver, caps: Mapping[str, int]) -> None:
    """SIGTERM ends a working run as lost, and leaves a waiting one for a server to take up."""
    async with running("The command was terminated.") as runner:
        runner.keeps_waiting_runs = True
        with runner.watchers.watch(new.session_id, 0, is_new=new.in_new_session) as watcher:
            await service.start_run(new, here=True, caps=caps)
            run = await db.read_patiently(OPERATOR.run, new.id)
            showing = asyncio.create_task(_show(run, watcher, progress))
            runner.spawn(approver.serve(run.id))
            terminated, loop = asyncio.Event(), asyncio.get_running_loop()
            loop.add_signal_handler(signal.SIGINT, lambda: runner.spawn(service.kill_run(INTERRUPTER, run)))
            for number in signal.SIGTERM, signal.SIGHUP:
                loop.add_signal_handler(number, terminated.set)
            others = [runner.spawn(terminated.wait()), runner.spawn(_until_it_has_ended_here(runner, run))]
            await asyncio.wait([showing, *others], return_when=asyncio.FIRST_COMPLETED)


async def _show(run: Run, watcher: Watcher, progress: Progress) -> None:
    async for items, _ in follow(OPERATOR, watcher, until_run=run.id):
        for event in items:
            if isinstance(event, Event) and event.run_id == run.id:
                progress.show(event)


async def _until_it_has_ended_here(runner: RunnerConsumer, run: Run) -> None:
    """Its last events are then on their way, unless the database has failed."""
    while not ((hosted := runner.hosted.get(run.id)) and await hosted.until_it_leaves()):
        await asyncio.sleep(0.1)
    await asyncio.sleep(LAST_EVENTS_SECONDS)
