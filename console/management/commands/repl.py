import asyncio
import signal
import sys
import threading
from collections.abc import Coroutine
from dataclasses import replace
from typing import Any

import uvloop
from django.core.management.base import CommandParser

from console.management import base
from console.management.local_run import add_session_arguments, local_choice
from console.management.progress import printable
from console.management.python_input import read_statement
from console.server.process import start_runner, stop_runner, tune_process
from runs.access import OPERATOR
from runs.journal.admission import NewRun
from runs.kernel.missions.repl import Repl
from runs.runner.consumer import runner
from runs.service import MESSAGE, open_repl


class Command(base.Command):
    help = "Evaluate Python in a bundle's sandbox, with its tools and under its limits. Ctrl-D ends it."

    def add_arguments(self, parser: CommandParser) -> None:
        add_session_arguments(parser)

    def handle(self, *, bundle: str, workspace: str | None, **_: Any) -> None:
        new = NewRun(OPERATOR, replace(local_choice(bundle, workspace), repl=True), MESSAGE)
        tune_process()
        # The terminal keeps the main thread, where Ctrl-C and line editing work.
        self._loop = uvloop.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
        self._wait_for(start_runner())
        try:
            repl = self._wait_for(open_repl(new))
            went_well = self._converse(repl)
            self._wait_for(_close(repl, new.id))
        finally:
            self._wait_for(stop_runner("The command was stopped while it ran."))
        sys.exit(0 if went_well else 1)

    def _converse(self, repl: Repl) -> bool:
        went_well = True
        while True:
            try:
                if (source := read_statement()) is None:
                    return went_well or sys.stdin.isatty()
                outcome = self._wait_for(repl.evaluate(source))
            except KeyboardInterrupt:
                if not sys.stdin.isatty():
                    raise
                self.stdout.write("\nKeyboardInterrupt")
                continue
            for text, stream in (
                (outcome["printed"], self.stdout),
                (outcome["value"], self.stdout),
                (outcome["error"], self.stderr),
            ):
                if text:
                    stream.write(printable(text))
            went_well &= outcome["ok"]
            if outcome["ended"]:
                return False

    def _wait_for[T](self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()


async def _close(repl: Repl, run_id: str) -> None:
    repl.close()
    if hosted := runner().hosted.get(run_id):
        await hosted.ended.wait()
