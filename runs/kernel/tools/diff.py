"""The diff that the run view shows for one write, bounded in size and in time."""

import difflib
import re
from itertools import takewhile

from runs.kernel.text import byte_size, cut
from runs.kernel.workspace.encoding import split_lines

_MAX_BYTES = 16_000
_MAX_LINES = 1000  # Compared on each side, since difflib's time grows faster than its input.
_CONTEXT = 3


def unified_diff(path: str, before: str | None, after: str) -> str:
    old, new = split_lines(before or ""), split_lines(after)
    head, tail = shared_ends(old, new)
    skipped, ending = max(0, head - _CONTEXT), max(0, tail - 2 * _CONTEXT)
    old, new = old[skipped : len(old) - ending], new[skipped : len(new) - ending]
    names = "/dev/null" if before is None else f"a/{path}", f"b/{path}"
    lines = difflib.unified_diff(old[:_MAX_LINES], new[:_MAX_LINES], *names, n=_CONTEXT)
    text = "".join(_finished(line, skipped) for line in lines)
    if byte_size(text) <= _MAX_BYTES and max(len(old), len(new)) <= _MAX_LINES:
        return text
    return cut(text, _MAX_BYTES).removesuffix("\n") + "\n[The rest is in the session's patch.]\n"


def shared_ends(old: list[str], new: list[str]) -> tuple[int, int]:
    """How many lines the two have in common at the start, and how many of the rest at the end."""
    head = _shared(old, new)
    return head, _shared(old[head:][::-1], new[head:][::-1])


def _shared(old: list[str], new: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, old, new, strict=False)))


def _finished(line: str, skipped: int) -> str:
    if line.startswith("@@"):
        return re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + skipped), line)
    return line if line.endswith("\n") else line + "\n\\ No newline at end of file\n"
