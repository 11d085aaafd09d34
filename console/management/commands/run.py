import json
import sys
from dataclasses import replace
from typing import Any

import uvloop
from django.core.management.base import CommandParser

from console.api.schemas import run_json
from console.management import base
from console.management.approving import Approver
from console.management.hosting import see_through
from console.management.local_run import add_session_arguments, local_choice
from console.management.progress import Progress, printable
from console.server.process import tune_process
from console.views.sign_in_links import known_address
from runs.access import OPERATOR
from runs.journal.admission import NewRun
from runs.models import Run

NO_ANSWER, PARTIAL = 1, 3


class Command(base.Command):
    help = "Run a bundle once, with live progress. The run shows in the console. Ctrl-C kills it."

    def add_arguments(self, parser: CommandParser) -> None:
        add_session_arguments(parser)
        parser.add_argument("text", metavar="TEXT", help="the message")
        parser.add_argument("--model", help="an installed alias, or drill:NAME")
        parser.add_argument(
            "--approve", action="append", default=[], metavar="TOOL", help="ask before each call of this tool"
        )
        parser.add_argument(
            "--json", action="store_true", dest="as_json", help="print the run as JSON, and no progress"
        )

    def handle(
        self, *, bundle: str, text: str, workspace: str | None, model: str | None, as_json: bool, **options: Any
    ) -> None:
        choice = replace(local_choice(bundle, workspace, model), approve=tuple(options["approve"]))
        new = NewRun(OPERATOR, choice, text)
        tune_process()
        uvloop.run(see_through(new, Progress(quiet=as_json), Approver(known_address())))
        run = Run.objects.get(id=new.id)
        if as_json:
            self.stdout.write(json.dumps(run_json(run), indent=2, default=str))
        elif run.outcome == "ok":
            result = run.result if run.answer is None else run.answer
            self.stdout.write(printable(result) if isinstance(result, str) else json.dumps(result, indent=2))
        if not run.is_whole:
            sys.exit(PARTIAL if run.partial else NO_ANSWER)
