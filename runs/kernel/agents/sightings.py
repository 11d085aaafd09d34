"""Which lines of which files an agent has been shown, so that a finding about any other can be sent back.

It is folded from the entries of the transcript, so it is the same after a wait, and in a run that continues another.
"""

import posixpath
import re
from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from typing import Any

from pydantic_core import from_json

from runs.kernel.documents.parsing import Fault
from runs.kernel.errors import UnusableCall
from runs.kernel.record.transcript import Entry
from runs.kernel.tools.read_file import READ_FILE
from runs.kernel.workspace.view import MOUNT_POINT

_SHOW_LINES = frozenset({"read_file", "read_diff", "search"})
_SHOW_NONE = frozenset({"list_files", "write_file", "edit_file"})
_NUMBERED = re.compile(r"^(\d{1,15})\t", re.MULTILINE)
_GUESSED = re.compile(r"\[There is no .*, so this is (.*)\.\]\n")
_MATCHED = re.compile(r"^(.+?):(\d{1,15}): ", re.MULTILINE)
_DIFF_HEADING = re.compile(r"^## (.+) \([^()\n]*\)$", re.MULTILINE)


def can_tell_what_is_seen(tools: Collection[str]) -> bool:
    """Of built-in tools. A command or a program can show a file in any form."""
    return not _SHOW_LINES.isdisjoint(tools) and (_SHOW_LINES | _SHOW_NONE).issuperset(tools)


def plain_path(path: str) -> str:
    return posixpath.normpath(path.removeprefix(f"{MOUNT_POINT}/"))


class Sightings:
    def __init__(self) -> None:
        self._lines: dict[str, set[int]] = defaultdict(set)
        self._arguments: deque[str] = deque()  # Of the calls that have no result yet.

    def apply(self, entry: Entry) -> None:
        if entry.kind == "reply":
            self._arguments = deque(call["arguments"] for call in entry.data["calls"])
        elif entry.kind == "result":
            arguments = self._arguments.popleft()
            if entry.data["ok"]:
                self._take_result(entry.data["tool"], arguments, entry.text)

    def faults_in(self, answer: Any) -> Iterator[Fault]:
        findings = answer.get("findings") if isinstance(answer, dict) else None
        for index, finding in enumerate(findings if isinstance(findings, list) else ()):
            file = finding.get("file") if isinstance(finding, dict) else None
            if isinstance(file, str) and (problem := self._problem_with(file, finding.get("line"))):
                yield Fault(["findings", index], problem)

    def _problem_with(self, file: str, line: object) -> str | None:
        lines = self._lines.get(plain_path(file))
        if lines is None:
            return f"you have not seen a file called {file:.200}; read it first, correct the path, or drop the finding"
        if isinstance(line, int | float) and line not in (lines or {1}):  # An empty or binary file has only its name.
            return f"you have not seen line {line} of {file:.200}; read it first, correct it, or drop the finding"
        return None

    def _take_result(self, tool: str, arguments: str, text: str) -> None:
        if tool == "read_file":
            guessed = _GUESSED.match(text)
            self._take_numbered(guessed[1] if guessed else _path_in(arguments), text)
        elif tool == "read_diff":
            _, *parts = _DIFF_HEADING.split(text)
            for path, lines in zip(parts[::2], parts[1::2], strict=True):
                self._take_numbered(path, lines)
        elif tool == "search":
            for path, number in _MATCHED.findall(text):
                self._lines[path].add(int(number))

    def _take_numbered(self, path: str, text: str) -> None:
        self._lines[plain_path(path)].update(map(int, _NUMBERED.findall(text)))


def _path_in(arguments: str) -> str:
    try:
        return str(READ_FILE.parse({"path": from_json(arguments)["path"]})["path"])
    except ValueError, LookupError, UnusableCall:
        return ""
