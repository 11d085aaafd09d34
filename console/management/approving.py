"""Deciding, at a terminal, the calls that a run asks about."""

import asyncio
import contextlib
import json
import os
import shlex
import sys

from rich.console import Console
from rich.text import Text

from console.management.progress import printable
from runs import db, service
from runs.access import OPERATOR
from runs.kernel.errors import Refusal
from runs.models import Approval

QUESTION = "Allow it? [y]es, [a]lways in this run, or [n]o and a note for the model: "
LOOK_SECONDS = 0.2
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


class Approver:
    """Asks about one call at a time. A decision that is made elsewhere ends the question."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._console = Console(stderr=True, soft_wrap=True)

    async def serve(self, run_id: str) -> None:
        """Until cancelled. It goes by the run's approvals, since a trace may drop or clip their events."""
        still_open = Approval.objects.open().select_related("run").filter(run=run_id)
        while True:
            if approval := await db.read_patiently(still_open.first):
                question = asyncio.create_task(self._ask(approval))
                while await db.read_patiently(still_open.filter(id=approval.id).exists):
                    await asyncio.sleep(LOOK_SECONDS)
                question.cancel()
            else:
                await asyncio.sleep(LOOK_SECONDS)

    async def _ask(self, approval: Approval) -> None:
        answer = await self._answer(approval) if sys.stdin.isatty() else None
        if answer is None:
            page = self._address + approval.run.get_absolute_url()
            self._console.print(Text(f"It waits for a person. With `planter serve` running, decide at {page}"))
            return
        word, note = answer
        deciding = service.decide(
            OPERATOR, approval.run, approval.id, allow=word != "n", note=note, for_run=word == "a"
        )
        with contextlib.suppress(Refusal):  # Someone else was first.
            await asyncio.shield(deciding)

    async def _answer(self, approval: Approval) -> tuple[str, str] | None:
        """`y`, `a` or `n`, and a note. None if the input has ended."""
        for line in printable(approval.diff or _spelled(approval)).splitlines():
            self._console.print(Text(line, _DIFF_STYLES.get(line[:1], "") if approval.diff else ""))
        while True:
            self._console.print(Text(QUESTION, "bold"), end="")
            if not (line := await _typed_line()):
                return None
            word, _, note = line.strip().partition(" ")
            if (word := word.lower().rstrip(",:.")) in ("y", "yes", "a", "always", "n", "no"):
                return word[0], note


def _spelled(approval: Approval) -> str:
    if approval.tool == "execute":
        return f"$ {shlex.join(approval.args['argv'])}"
    return json.dumps(approval.args, indent=2, ensure_ascii=False)


async def _typed_line() -> str:
    """No thread reads it, so that the question can be taken back. A terminal hands over a line at a time."""
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin.fileno(), ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(sys.stdin.fileno())
    return os.read(sys.stdin.fileno(), 4096).decode(errors="replace")
