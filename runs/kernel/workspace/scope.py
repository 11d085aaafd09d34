"""The files that a `path` given to `list_files` or `search` stands for: a file, a folder, or a glob such as *.py."""

import os
import re
from collections.abc import Callable
from typing import NamedTuple

from runs.kernel.workspace.guess import guess
from runs.kernel.workspace.ignore_patterns import compile_patterns
from runs.kernel.workspace.jobs import Job
from runs.kernel.workspace.view import Missing, View

_WILD = re.compile(r"[*?]")

Takes = Callable[[str], bool]  # Whether a glob matches a file's path.


class Scope(NamedTuple):
    top: str
    note: str = ""  # A line that goes before the result.
    takes: Takes | None = None


def scope_of(view: View, path: str) -> Job[Scope]:
    """Raises `OSError`."""
    try:
        with view.find(path):
            return Scope(path)
    except Missing:
        wild = _WILD.search(path)
    if not wild:
        return Scope(*(yield from guess(view, path, may_be_folder=True)))
    start = path.rfind("/", 0, wild.start()) + 1
    scope = yield from scope_of(view, path[:start])
    if not path[start:].strip("*/"):
        return scope
    with view.find(scope.top) as top:
        skipped = len(top.folder)
    # As in a .gitignore, a glob with no slash matches at any depth.
    verdict = compile_patterns(os.fsencode(path[start:]).decode("latin-1"), False)
    return scope._replace(takes=lambda file: bool(verdict(os.fsencode(file[skipped:]))))
