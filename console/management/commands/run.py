import asyncio
import json
import signal
import sys
from typing import Any

import uvloop
from django.core.management.base import CommandParser

from console.api.schemas import run_json
from console.management import base
from console.management.local_run import add_session_arguments, local_choice
from console.management.progress import Progress, printable
from console.server.process import running, tune_process
from runs import service
from runs.access import OPERATOR
from runs.journal.admission import NewRun
from runs.kernel.errors import Stop
from runs.models import Run
from runs.watchers import follow

INTERRUPTED = "Ctrl-C"


class Command(base.Command):
    help = "Run a bundle once, with live progress. The run shows in the console. Ctrl-C kills it."

    def add_arguments(self, parser: CommandParser) -> None:
        add_session_arguments(parser)
        parser.add_argument("text", metavar="TEXT", help="the message")
        parser.add_argument("--model", help="an installed alias, or drill:NAME")
        parser.add_argument(
            "--json", action="store_true", dest="as_json", help="print the run as JSON, and no progress"
        )

    def handle(
        self, *, bundle: str, text: str, workspace: str | None, model: str | None, as_json: bool, **_: Any
    ) -> None:
        new = NewRun(OPERATOR, local_choice(bundle, workspace, model), text)
        tune_process()
        uvloop.run(self._see_through(new, Progress(quiet=as_json)))
        run = Run.objects.get(id=new.id)
        if as_json:
            self.stdout.write(json.dumps(run_json(run), indent=2, default=str))
        elif run.outcome == "ok":
            result = run.result if run.answer is None else run.answer
            self.stdout.write(printable(result) if isinstance(result, str) else json.dumps(result, indent=2))
        if run.outcome != "ok":
            sys.exit(1)

    async def _see_through(self, new: NewRun, progress: Progress) -> None:
        async with running("The command was stopped while it ran.") as runner:
            stops = {signal.SIGINT: Stop.requested(INTERRUPTED)}
            stops |= dict.fromkeys((signal.SIGTERM, signal.SIGHUP), Stop.lost("The command was terminated."))
            with runner.watchers.watch(new.session_id, 0, is_new=True) as watcher:
                await service.start_run(new, here=True)
                hosted = runner.hosted[new.id]
                for number, stop in stops.items():
                    asyncio.get_running_loop().add_signal_handler(number, hosted.stop, stop)
                showing = asyncio.create_task(progress.show(follow(OPERATOR, watcher, until_run=new.id)))
                await hosted.ended.wait()
                # Its last events are on their way, unless the database has failed.
                await asyncio.wait([showing], timeout=3)
