"""A session's changes as a patch, exact to the byte."""

import os
from pathlib import Path

from runs.kernel.errors import Refusal
from runs.kernel.workspace.changes import Change, changes_in, content_now, digest_of
from runs.kernel.workspace.copies import Copy, has_copy
from runs.kernel.workspace.disk import refusing
from runs.kernel.workspace.git_diff import Blob, git_diff
from runs.kernel.workspace.jobs import Job, finish, in_turns


async def download_patch(home: Path, session_id: str, tenant: str | None) -> bytes:
    """Empty when nothing has changed. Marks these changes as fetched. Raises `Refusal`."""
    return await in_turns(_patch(home, session_id), tenant, is_bulky=True)


def save_patch(home: Path, session_id: str) -> Path | None:
    """Beside the copy, if anything has changed. That is no download, since `prune` would take the two together."""
    if not has_copy(home, session_id):
        return None
    with refusing("The patch could not be made"):
        copy = Copy(home, session_id)
        if not (patch := finish(_patch_of(copy, finish(changes_in(copy))))):
            return None
        (file := copy.folder / "changes.patch").write_bytes(patch)
    return file


def session_patch(home: Path, session_id: str) -> bytes:
    """`download_patch`, for a caller that may block."""
    return finish(_patch(home, session_id))


def _patch(home: Path, session_id: str) -> Job[bytes]:
    if not has_copy(home, session_id):
        raise Refusal("workspace/no_copy", "This session has no private copy, so it has no changes.", 404)
    with refusing("The patch could not be made"):
        copy = Copy(home, session_id)
        changes = yield from changes_in(copy)
        patch = yield from _patch_of(copy, changes)
        used = copy.folder.stat()
        (copy.folder / "fetched").write_text(digest_of(changes))
        os.utime(copy.folder, ns=(used.st_atime_ns, used.st_mtime_ns))  # A copy's age counts from its last run.
    return patch


def _patch_of(copy: Copy, changes: list[Change]) -> Job[bytes]:
    originals = (change.before for change in changes if change.before)
    before = (Blob(each.path, each.mode, b"".join(copy.content_of(each))) for each in originals)
    after = (Blob(each.path, each.mode, content_now(copy, each)) for each in changes if each.mode)
    return (yield from git_diff(before, after, "--binary")) if changes else b""
