"""Reads Python from a terminal or a pipe, one whole statement at a time."""

import codeop
import contextlib
import importlib
import re
import sys
import warnings

from runs.kernel.text import clean

_GOES_ON = re.compile(r"\s|$|(else|elif|except|finally)\b|#")
_unread: list[str] = []


def read_statement() -> str | None:
    """None at the end of the input. In a terminal a blank line ends a block; in a pipe, the next statement does."""
    lines: list[str] = []
    while (line := _next_line("... " if lines else ">>> ")) is not None:
        if not lines and not line.strip():
            continue
        if lines and not _GOES_ON.match(line) and _is_whole([*lines, ""]):
            _unread.append(line)
            break
        lines.append(line)
        if _is_whole(lines) and (line.strip() or sys.stdin.isatty()):
            break
    return "\n".join(lines) if lines else None


def _next_line(prompt: str) -> str | None:
    if _unread:
        return _unread.pop()
    if sys.stdin.isatty():
        with contextlib.suppress(ImportError):
            importlib.import_module("readline")  # Loading it gives `input` line editing and history.
    try:
        return clean(input(prompt if sys.stdin.isatty() else "")).removeprefix("\ufeff").rstrip("\r")
    except EOFError:
        return None


def _is_whole(lines: list[str]) -> bool:
    """Compiled only to see where it ends. Nothing runs outside the sandbox."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return codeop.compile_command("\n".join(lines)) is not None
    except SyntaxError, ValueError, OverflowError, RecursionError, MemoryError:
        return True  # The sandbox reports it.
