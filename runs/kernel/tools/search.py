"""The tool `search`, on RE2, which takes linear time and lets go of the interpreter while it matches."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import Field

from runs.kernel.errors import CallFailed
from runs.kernel.text import Json, byte_size, cut
from runs.kernel.tools.base import Context, Output
from runs.kernel.tools.builtin import STRING, Arguments, PathText, built_in
from runs.kernel.workspace import OpenWorkspace
from runs.kernel.workspace.hidden import HEAD_BYTES
from runs.kernel.workspace.jobs import Job
from runs.kernel.workspace.pages import PAGE_BYTES, text_chunks
from runs.kernel.workspace.view import Entry, File, View, meant, shown

_MAX_MATCHES = 100
_LINE_BYTES = 240
_MAX_PROGRAM = 5000  # Matching is linear in the text, but also in the size of the compiled pattern.
_OVERLAP = 1024  # Between the pieces of a line that is too long to hold.
_MORE = "[There are more matches. Narrow the pattern or the path.]"


class SearchArguments(Arguments):
    pattern: str = Field(min_length=1, max_length=2000)
    path: PathText = "."


class _Search:
    def __init__(self, pattern: str) -> None:
        self._regex = _compile(pattern)
        self.lines: list[str] = []
        self._room = PAGE_BYTES - len(_MORE)
        self.full = False

    def scan(self, entry: Entry) -> Job[None]:
        with entry.open() as file:
            number, reported = 1, 0
            for block in _blocks(file):
                for index, line in self._matches(block):
                    if number + index > reported:
                        reported = number + index
                        self._add(f"{shown(entry.path)}:{reported}: {line}")
                    if self.full:
                        return
                    yield
                number += block.count(b"\n")
                yield

    def _matches(self, block: bytes) -> Iterator[tuple[int, str]]:
        position = index = 0
        while position < len(block) and (match := self._regex.search(block, position)):
            at = match.start()
            start = block.rfind(b"\n", 0, at) + 1
            if start == len(block):  # An empty match after the last line.
                return
            end = len(block) if (newline := block.find(b"\n", at)) < 0 else newline
            index += block.count(b"\n", position, start)
            yield index, _excerpt(block[start:end], at - start)
            position, index = end + 1, index + 1

    def _add(self, line: str) -> None:
        self._room -= byte_size(line) + 1
        self.full = self._room < 0 or len(self.lines) == _MAX_MATCHES
        self.lines.append(_MORE if self.full else line)


def _compile(pattern: str) -> Any:
    import re2

    options = re2.Options()
    options.log_errors, options.never_nl, options.never_capture, options.max_mem = False, True, True, 2 << 20
    try:
        regex = re2.compile(b"(?m)" + pattern.encode(), options)
    except re2.error as error:
        cause = cut(error.args[0].decode(errors="replace").replace("(?m)", ""), 200)
        advice = "Put \\ before a literal ( [ { * + or ?. There is no lookaround and no backreference."
        raise CallFailed(f"The pattern is not a valid regular expression: {cause}. {advice}") from None
    if regex.programsize > _MAX_PROGRAM:
        raise CallFailed("The pattern is too complex. Use smaller repeat counts or fewer alternatives.")
    return regex


def _blocks(file: File) -> Iterator[bytes]:
    """Whole lines, several at a time."""
    rest = b""
    for chunk in text_chunks(file):
        lines, newline, rest = (rest + chunk).rpartition(b"\n")
        if newline:
            yield (lines + newline).replace(b"\r\n", b"\n")
        elif len(rest) > HEAD_BYTES:
            yield rest
            rest = rest[-_OVERLAP:]
    if rest:
        yield rest


def _excerpt(line: bytes, at: int) -> str:
    start = max(0, min(at - _LINE_BYTES // 3, len(line) - _LINE_BYTES))
    end = start + _LINE_BYTES
    return "…" * (start > 0) + line[start:end].decode(errors="replace") + "…" * (end < len(line))


def _results(view: View, pattern: str, path: str) -> Job[str]:
    search = _Search(pattern)
    with view.find(path) as top:
        if top.kind != "folder":
            yield from search.scan(top)
        for entry in view.walk(top) if top.kind == "folder" else ():
            if entry.kind == "file":
                with suppress(OSError):  # Binary, hidden by its content, unreadable or gone.
                    yield from search.scan(entry)
            if search.full:
                break
            yield
    return "\n".join(search.lines) or "[No matches.]"


async def _search(workspace: OpenWorkspace, _: Context, args: Json) -> Output:
    return Output(await workspace.in_turns(_results(workspace.view, args["pattern"], meant(args["path"]))))


SEARCH = built_in(
    "search",
    "Find the lines that match a regular expression, in a file or under a folder.",
    "read",
    SearchArguments,
    {"pattern": STRING, "path": STRING | {"default": "."}},
    _search,
)
