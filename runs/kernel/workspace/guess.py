"""What a read of a missing path was meant for. Weak models invent the start of a path, and get its end right."""

import os
import re
from itertools import takewhile
from typing import NamedTuple

from runs.kernel.text import cut
from runs.kernel.workspace.jobs import Job
from runs.kernel.workspace.view import Entry, Missing, View, shown

_MAX_ENTRIES = 100_000  # In a larger tree, a miss does not cost a walk to the end.
_LINE_NUMBER = re.compile(r":\d+(?:[:-]\d+)?$")
_ROOT_NAME = re.compile(
    r"~?|\$\{?(?:home|pwd)\}?|<?(?:(?:the|your|my|current|this)[-_ ]?)?"
    r"(?:workspace|project|repo|repository|code|codebase|root|cwd|user|directory|folder)(?:[-_ ]?(?:root|dir|path))?>?"
)


class Guess(NamedTuple):
    path: str
    note: str = ""  # A line that goes before the result.


def guess(view: View, path: str, *, may_be_folder: bool) -> Job[Guess]:
    """The one visible path that the tail of `path` names. Raises `Missing` if there are none, or several."""
    tidy = _LINE_NUMBER.sub("", path.strip().strip("\"'`")).replace("\\", "/")
    names = [name for name in tidy.split("/") if name not in ("", ".")]
    if ".." in names:
        raise Missing("it is missing, or outside the workspace")
    found = (yield from _best_tails(view, names, may_be_folder)) if names else []
    if len(found) == 1:
        return Guess(found[0], f"[There is no {cut(shown(path), 200)}, so this is {shown(found[0])}.]\n")
    if not found and may_be_folder and _means_the_root(view, names):
        return Guess(".", f"[There is no {cut(shown(path), 200)}, so this is the whole workspace.]\n")
    raise Missing


def _means_the_root(view: View, names: list[str]) -> bool:
    last = names[-1] if names else ""
    return (
        bool(_ROOT_NAME.fullmatch(last.lower())) or last == os.path.basename(view.root) or names[:2] == ["path", "to"]
    )


def _best_tails(view: View, names: list[str], may_be_folder: bool) -> Job[list[str]]:
    scores: dict[str, tuple[int, bool]] = {}
    with view.find("") as root:
        for count, entry in enumerate(view.walk(root)):
            if count == _MAX_ENTRIES:
                return []
            if entry.name == names[-1] and _is_wanted(view, entry, may_be_folder):
                real = entry.path.split("/")
                shared = sum(takewhile(bool, map(str.__eq__, reversed(real), reversed(names), strict=False)))
                scores[entry.path] = shared, shared == len(real)  # A tail that is a whole path names that path.
            yield
    best = max(scores.values(), default=None)
    return [path for path, score in scores.items() if score == best]


def _is_wanted(view: View, entry: Entry, may_be_folder: bool) -> bool:
    kind = view.kind_in_sight(entry)
    return kind == "file" or (may_be_folder and kind == "folder")
