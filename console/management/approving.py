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
from runs.kernel.record.events import Event
from runs.models import Approval

QUESTION = "Allow it? [y]es, [a]lways in this run, or [n]o and a note for the model: "
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


class Approver:
    """Asks about one call at a time. A decision that is made elsewhere ends the question."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._console = Console(stderr=True, soft_wrap=True)
        self._turn = asyncio.Lock()
        self._questions: dict[str, asyncio.Task[None]] = {}

    def notice(self, event: Event) -> None:
        if event.kind == "approval_requested":
            approval_id = json.loads(event.payload)["id"]
            self._questions[approval_id] = asyncio.create_task(self._ask(approval_id))
        elif event.kind == "approval_decided" and (question := self._questions.get(json.loads(event.payload)["id"])):
            question.cancel()

    async def _ask(self, approval_id: str) -> None:
        async with self._turn:
            # From its own row, since an event may have been clipped.
            approval = await db.read(Approval.objects.open().select_related("run").filter(id=approval_id).first)
            if approval is None:
                return
            answer = await self._answer(approval) if sys.stdin.isatty() else None
            if answer is None:
                page = self._address + approval.run.get_absolute_url()
                self._console.print(Text(f"It waits for a person. With `planter serve` running, decide at {page}"))
                return
            word, note = answer
            allow, for_run = word != "n", word == "a"
            with contextlib.suppress(Refusal):  # Someone else was first.
                await asyncio.shield(
                    service.decide(OPERATOR, approval.run, approval.id, allow=allow, note=note, for_run=for_run)
                )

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
