"""Lists of files, each at a cost that does not grow with the repository."""

import difflib
import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from runs.kernel.text import byte_size
from runs.kernel.workspace.ignore_files import changed_at
from runs.kernel.workspace.jobs import Job
from runs.kernel.workspace.view import View, shown

_ENTRIES, _BYTES = 40, 1500
_FOLDERS, _SCANNED = 12, 200  # How many folders the prompt's listing opens, and how many names it reads in each.
_LEAST = 4  # Entries taken from a folder once the listing has enough files.
_SETTLED_NS = 2_000_000_000  # Timestamps are coarse: a second change this soon could leave one as it was.
_REMEMBERED = 256
_SIDE_FOLDERS = {"docs", "doc", "examples", "node_modules", "vendor", "third_party", "static", "assets", "__pycache__"}


class _Remembered(NamedTuple):
    text: str
    rules: object
    changed: dict[str, int]  # When each folder and .gitignore behind it last changed.


_listings: dict[str, _Remembered] = {}


def names_in(view: View, folder: str, most: int | None = None) -> Iterator[str]:
    """The paths in sight in one folder. Those of folders end in a slash."""
    with view.find(folder) as found:
        if found.kind != "folder":
            with found.open():
                yield found.path
            return
        for entry in view.entries(found.fd, found.folder, most):
            if kind := view.kind_in_sight(entry):
                yield entry.path + "/" if kind == "folder" else entry.path


def breadth_first(view: View, top: str, depth: int, most: int | None = None) -> Iterator[str]:
    queue, seen = deque([(top, 1)]), set()
    while queue:
        folder, level = queue.popleft()
        try:
            for path in names_in(view, folder, most):
                if path in seen:  # A link has led to a folder that is already listed.
                    break
                seen.add(path)
                yield path
                if path.endswith("/") and level < depth:
                    queue.append((path, level + 1))
        except OSError:
            if level == 1:
                raise


def nearest(view: View, path: str) -> Job[list[str]]:
    """Real paths like one that is missing. Its own folder is looked at first, then the top of the tree."""
    path = path[-200:].replace("\\", "/").rstrip("/")
    folder, name = os.path.split(path)
    scores = {}
    for top, depth in ((folder, 1), ("", 8)):
        with suppress(OSError):
            for real in islice(breadth_first(view, top, depth, 500), 1500):
                bare = real.rstrip("/")
                likeness = difflib.SequenceMatcher(None, os.path.basename(bare).lower(), name.lower()).ratio()
                scores[real] = (likeness, len(set(bare.split("/")) & set(path.split("/"))))
                yield
    return sorted(scores, key=scores.__getitem__, reverse=True)[:3]


def overview(view: View) -> str:
    """The prompt's listing, remembered until a folder or .gitignore behind it changes."""
    rules = view.rules.outer, view.rules.sealed
    known = _listings.get(view.root)
    if known and known.rules == rules and all(changed_at(path) == at for path, at in known.changed.items()):
        return known.text
    folders = _sample(view)
    text = "\n".join(sorted(_share_out(folders))) or "(no files)"
    lists = [f"{view.root}/{folder}{name}" for folder in folders for name in (".gitignore", ".git/info/exclude")]
    behind = [*(f"{view.root}/{folder}" for folder in folders), *filter(changed_at, lists)]
    changed = {path: changed_at(path) for path in behind}
    if max(changed.values()) < view.rules.read_at - _SETTLED_NS:
        if len(_listings) >= _REMEMBERED:
            _listings.clear()
        _listings[view.root] = _Remembered(text, rules, changed)
    return text


def _sample(view: View) -> dict[str, list[str]]:
    """A few folders' contents. It goes straight down through folders that hold no files, to reach real source."""
    folders: dict[str, list[str]] = {}
    queue = deque([""])
    while queue and len(folders) < _FOLDERS:
        folder = queue.popleft()
        files = sum(not path.endswith("/") for paths in folders.values() for path in paths)
        wanted = max(_LEAST, _ENTRIES - files) if folder else 2 * _ENTRIES
        paths = folders[folder] = []
        with suppress(OSError):
            paths += sorted(islice(names_in(view, folder, _SCANNED), wanted), key=_is_aside)
        paths[:] = [path for path in paths if path.startswith(folder)]  # Not what a link to a folder leads to.
        inner = [path for path in paths if path.endswith("/") and not _is_aside(path)]
        if inner and all(path.endswith("/") or _is_aside(path) for path in paths):
            queue.appendleft(inner.pop(0))
        queue.extend(inner)
    return folders


def _is_aside(path: str) -> bool:
    name = os.path.basename(path.rstrip("/"))
    return name.startswith(".") or name in _SIDE_FOLDERS


def _share_out(folders: dict[str, list[str]]) -> Iterator[str]:
    """Entries from each folder in turn, with three turns for the root. A folder that is opened needs no line."""
    queues = [deque(path for path in paths if not folders.get(path)) for paths in folders.values()]
    lines, room = _ENTRIES, _BYTES
    while any(queues):
        for queue in filter(None, [queues[0], queues[0], *queues]):
            line = shown(queue.popleft())
            if lines and byte_size(line) < room:
                lines, room = lines - 1, room - byte_size(line) - 1
                yield line
