"""A run's events as lines on a terminal. They go to stderr, so that stdout holds the answer alone."""

import json
import re

from rich.console import Console
from rich.text import Text

from runs.kernel.record.events import Event
from runs.timeline.wording import Tone, describe

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_STYLES: dict[Tone, str] = {"plain": "", "quiet": "dim", "good": "green", "warn": "yellow", "bad": "red"}
_UNSHOWN = frozenset({"assistant_message", "model_result", "agent_finished"})


def printable(text: str) -> str:
    """A model or a file must not be able to send commands to the terminal."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


class Progress:
    def __init__(self, *, quiet: bool) -> None:
        self._console = Console(stderr=True, quiet=quiet, soft_wrap=True)
        self._root, self._started = "", 0.0

    def say(self, line: str) -> None:
        self._console.print(Text(printable(line)))

    def show(self, event: Event) -> None:
        if event.kind == "run_started":
            self._root, self._started = event.agent_id, event.ts
        payload, is_root = json.loads(event.payload), event.agent_id == self._root
        if (event.kind in _UNSHOWN and (is_root or event.kind != "agent_finished")) or (
            event.kind == "tool_result" and payload["ok"]
        ):
            return
        words = describe(event.kind, payload)
        line = Text.assemble((f"{event.ts - self._started:6.1f}s  ", "dim"), "" if is_root else f"[{event.agent_id}] ")
        line.append(printable(words.title), f"bold {_STYLES[words.tone]}")
        self._console.print(line.append(f"  {printable(words.detail)}", _STYLES[words.tone]))
        if event.kind == "run_error" and payload["hint"]:
            self._console.print(Text(f"{'':9}{printable(payload['hint'])}"))
