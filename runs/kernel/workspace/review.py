"""A session's changes as one diff for people to read: bounded, decoded and masked."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from runs.kernel.workspace.changes import Change, changes_in, content_now
from runs.kernel.workspace.copies import Copy, has_copy
from runs.kernel.workspace.disk import refusing
from runs.kernel.workspace.encoding import decoded, in_utf8, is_binary
from runs.kernel.workspace.git_diff import Blob, git_diff
from runs.kernel.workspace.jobs import Job, in_turns
from runs.kernel.workspace.pages import Mask, masked
from runs.kernel.workspace.view import shown

MAX_DIFF_BYTES = 200_000
MAX_LISTED = 200
_MAX_FILE_BYTES = 2_000_000  # A larger file is listed, but not compared.
_MAX_COMPARED_BYTES = 20_000_000


@dataclass(frozen=True)
class ChangedFile:
    path: str
    status: Literal["added", "changed", "deleted"]


@dataclass(frozen=True)
class Review:
    count: int = 0  # Of changed files.
    files: tuple[ChangedFile, ...] = ()  # The first `MAX_LISTED`, by path.
    diff: str = ""
    is_cut: bool = False  # The patch holds more than this shows.


async def review_changes(home: Path, session_id: str, tenant: str | None, mask: Mask) -> Review:
    """All that tools and commands have changed. It does not count as a download. Raises `Refusal`."""
    return await in_turns(_review(home, session_id, mask), tenant, is_bulky=True)


def _review(home: Path, session_id: str, mask: Mask) -> Job[Review]:
    if not has_copy(home, session_id):
        return Review()
    with refusing("The changes could not be shown"):
        copy = Copy(home, session_id)
        changes = sorted((yield from changes_in(copy)), key=lambda change: change.path)
        if not changes:
            return Review()
        compared = list(_small_enough(changes[:MAX_LISTED]))
        originals = (change.before for change in compared if change.before)
        before = (_blob(each.path, each.mode, b"".join(copy.content_of(each)), mask) for each in originals)
        after = (_blob(each.path, each.mode, content_now(copy, each), mask) for each in compared if each.mode)
        diff = yield from git_diff(before, after, most=MAX_DIFF_BYTES)
    is_full = len(diff) == MAX_DIFF_BYTES
    if is_full:
        diff = diff[: diff.rfind(b"\n") + 1]
    files = tuple(ChangedFile(shown(change.path), _status(change)) for change in changes[:MAX_LISTED])
    return Review(len(changes), files, decoded(diff), is_full or len(compared) < len(changes))


def _small_enough(changes: list[Change]) -> Iterator[Change]:
    room = _MAX_COMPARED_BYTES
    for change in changes:
        size = max(change.size, change.before.size if change.before else 0)
        if size <= min(room, _MAX_FILE_BYTES):
            room -= size
            yield change


def _blob(path: str, mode: int, content: bytes, mask: Mask) -> Blob:
    if not is_binary(content):
        content = masked(in_utf8(content), mask)
    return Blob(path, mode, content)


def _status(change: Change) -> Literal["added", "changed", "deleted"]:
    if not change.before:
        return "added"
    return "changed" if change.mode else "deleted"
