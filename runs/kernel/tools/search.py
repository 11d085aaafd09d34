"""The tool `search`, on RE2, which takes linear time and lets go of the interpreter while it matches."""

import re
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from pydantic import Field
lazy import re2

from runs.kernel.errors import CallFailed
from runs.kernel.text import Json, byte_size, cut
from runs.kernel.tools.base import Context, Output
from runs.kernel.tools.builtin import STRING, Arguments, PathText, built_in
from runs.kernel.tools.sieve import blocks_of, sift
from runs.kernel.workspace import OpenWorkspace
from runs.kernel.workspace.encoding import decoded
from runs.kernel.workspace.jobs import Job
from runs.kernel.workspace.pages import PAGE_BYTES, Mask, check_for_key, masked
from runs.kernel.workspace.scope import Takes, scope_of
from runs.kernel.workspace.view import Entry, View, meant, shown

_MAX_MATCHES = 100
_LINE_BYTES = 240
_MAX_PROGRAM = 5000  # Matching is linear in the text, but also in the size of the compiled pattern.
_MAX_SIFTED_PROGRAM = 500  # With a larger one, a batch could take far longer than a turn.
_WHOLE_TEXT = re.compile(r"\\[Az]|\(\?\w*-")  # These can tell a file from a batch of files.
_MORE = "[There are more matches. Narrow the pattern or the path.]"


class SearchArguments(Arguments):
    pattern: str = Field(min_length=1, max_length=2000)
    path: PathText = "."


class _Search:
    def __init__(self, pattern: str, mask: Mask) -> None:
        self._regex, self._mask = _compile(pattern), mask
        self._may_sift = self._regex.programsize <= _MAX_SIFTED_PROGRAM and not _WHOLE_TEXT.search(pattern)
        self.lines: list[str] = []
        self._room = PAGE_BYTES - len(_MORE)
        self._full = False

    def scan_folder(self, view: View, entries: Iterator[Entry], takes: Takes | None) -> Job[None]:
        if self._may_sift:
            paths = sift(entries, takes, self._regex)
        else:
            paths = (each.path if each.kind == "file" and (not takes or takes(each.path)) else None for each in entries)
        for path in paths:
            if path:
                with suppress(OSError), view.find(path) as entry:  # Binary, hidden by its content, unreadable or gone.
                    yield from self.scan(entry)
                if self._full:
                    return
            yield

    def scan(self, entry: Entry) -> Job[None]:
        with entry.open() as file:
            yield from check_for_key(file)
            number, reported = 1, 0
            for block in blocks_of(file):
                for index, line in self._matches(block):
                    if number + index > reported:
                        reported = number + index
                        self._add(f"{shown(entry.path)}:{reported}: {line}")
                    if self._full:
                        return
                    yield
                number += block.count(b"\n")
                yield

    def _matches(self, block: bytes) -> Iterator[tuple[int, str]]:
        if not self._regex.search(block):
            return
        # What is matched is what a read shows. Otherwise patterns could spell out a secret, a letter at a time.
        block = masked(block, self._mask)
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
        self._full = self._room < 0 or len(self.lines) == _MAX_MATCHES
        self.lines.append(_MORE if self._full else line)


def _compile(pattern: str) -> Any:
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


def _excerpt(line: bytes, at: int) -> str:
    start = max(0, min(at - _LINE_BYTES // 3, len(line) - _LINE_BYTES))
    end = start + _LINE_BYTES
    before = "…" if start > 0 else ""
    after = "…" if end < len(line) else ""
    return before + decoded(line[start:end]) + after


def _results(view: View, pattern: str, path: str, mask: Mask) -> Job[str]:
    search = _Search(pattern, mask)
    start, note, takes = yield from scope_of(view, path)
    with view.find(start) as top:
        if top.kind == "folder":
            with closing(view.walk(top)) as entries:
                yield from search.scan_folder(view, entries, takes)
        else:
            yield from search.scan(top)
    return note + ("\n".join(search.lines) or "[No matches.]")


async def _search(workspace: OpenWorkspace, context: Context, args: Json) -> Output:
    job = _results(workspace.view, args["pattern"], meant(args["path"]), context.keyring.mask)
    return Output(await workspace.in_turns(job, is_bulky=True))


SEARCH = built_in(
    "search",
    "Find the lines that match a regular expression, in a file or under a folder.",
    "read",
    SearchArguments,
    {"pattern": STRING, "path": STRING | {"default": "."}},
    _search,
)
