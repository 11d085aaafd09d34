"""How a private copy differs from what was copied."""

import errno
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from runs.kernel.workspace.copies import LINK_MODE, Copy, Original, git_mode, stamp_of
from runs.kernel.workspace.jobs import Job
from runs.kernel.workspace.pages import check_for_key
from runs.kernel.workspace.view import Entry, Kind, Missing, shown

_CACHE = re.compile(
    r"(^|/)(__pycache__|\.(pytest|mypy|ruff)_cache|\.hypothesis|\.[nt]ox|node_modules/\.(cache|vite))/"
    r"|(^|/)\.(coverage|eslintcache)$|\.pyc$"
)


class Change(NamedTuple):
    path: str
    before: Original | None
    mode: int  # 0 when it was deleted.
    digest: str = ""
    size: int = 0


def changes_in(copy: Copy) -> Job[list[Change]]:
    """Only files whose stamps differ are read. Raises `OSError` rather than miss a change."""
    originals = {}
    for original in copy.originals():
        if not _CACHE.search(original.path):
            originals[original.path] = original
        yield
    changes, room = [], 2 * copy.max_bytes
    with copy.view.find("") as root:
        for entry in copy.view.walk(root, _give_up):
            yield
            if entry.kind not in ("file", "link") or _CACHE.search(entry.path):
                continue
            before, status = originals.pop(entry.path, None), entry.status()
            if before and before.stamp == stamp_of(status):
                continue
            if (room := room - status.st_size) < 0:
                raise OSError(errno.EFBIG, "the changed files are far over the workspace's size limit")
            if change := (yield from _compare(copy, entry, before, git_mode(status))):
                changes.append(change)
    # A copy from an earlier release may hold files that are hidden now. They were not deleted.
    gone = (original for path, original in originals.items() if not copy.view.rules.hides_path(path))
    return changes + [Change(original.path, original, 0) for original in gone]


def digest_of(changes: list[Change]) -> str:
    total = hashlib.sha256()
    for change in changes:
        total.update(os.fsencode(f"{change.path}\0{change.mode} {change.digest}\0"))
    return total.hexdigest()


def content_now(copy: Copy, change: Change) -> bytes:
    folder, name = os.path.split(change.path)
    with copy.view.find(folder) as parent:
        kind: Kind = "link" if change.mode == LINK_MODE else "file"
        return b"".join(content_of(Entry(parent.fd, parent.folder, name, kind)))


def content_of(entry: Entry) -> Iterator[bytes]:
    if entry.kind == "link":
        yield os.fsencode(entry.target())
    else:
        with entry.open() as file:
            yield from file.chunks()


def _compare(copy: Copy, entry: Entry, before: Original | None, mode: int) -> Job[Change | None]:
    """What is out of sight, a private key or a link that leads outside, is no change."""
    if entry.kind == "link" and not copy.view.kind_in_sight(entry):
        return None
    try:
        if entry.kind == "file":
            with entry.open() as file:
                yield from check_for_key(file)
        digest = yield from _hash(content_of(entry))
    except Missing:
        return None
    if before and before.mode == mode and digest == (yield from _hash(copy.content_of(before))):
        return None
    return Change(entry.path, before, mode, digest, entry.status().st_size)


def _hash(chunks: Iterable[bytes]) -> Job[str]:
    total = hashlib.sha256()
    for chunk in chunks:
        total.update(chunk)
        yield
    return total.hexdigest()


def _give_up(entry: Entry, error: OSError) -> None:
    raise OSError(error.errno, f"{shown(entry.name)}: {error.strerror}") if error.filename else error
