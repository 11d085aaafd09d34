"""A session's changes as a patch.

Git never sees the copy. The two sides of each change are fed to an empty repository, with no configuration, so nothing
that a command wrote can make it run a hook, filter or driver.
"""

import os
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from runs.kernel.errors import Refusal
from runs.kernel.workspace.changes import Change, changes_in, content_of, digest_of
from runs.kernel.workspace.clones import git_program
from runs.kernel.workspace.copies import LINK_MODE, Copy, has_copy
from runs.kernel.workspace.disk import refusing
from runs.kernel.workspace.jobs import finish
from runs.kernel.workspace.view import Entry, Kind


def session_patch(home: Path, session_id: str) -> bytes:
    """Empty when nothing has changed. Marks these changes as fetched. Raises `Refusal`."""
    if not has_copy(home, session_id):
        raise Refusal("workspace/no_copy", "This session has no private copy, so it has no changes.", 404)
    with refusing("The patch could not be made"):
        copy = Copy(home, session_id)
        changes = finish(changes_in(copy))
        patch = _diff(copy, changes) if changes else b""
        used = copy.folder.stat()
        (copy.folder / "fetched").write_text(digest_of(changes))
        os.utime(copy.folder, ns=(used.st_atime_ns, used.st_mtime_ns))  # A copy's age counts from its last run.
    return patch


def _diff(copy: Copy, changes: list[Change]) -> bytes:
    with tempfile.TemporaryDirectory() as repository, tempfile.TemporaryFile() as stream:
        before = (change.before for change in changes if change.before)
        _commit(stream, "before", ((each.path, each.mode, b"".join(copy.content_of(each))) for each in before))
        _commit(stream, "after", ((each.path, each.mode, _content(copy, each)) for each in changes if each.mode))
        stream.seek(0)
        _git(repository, "init", "--bare", "--template=")
        _git(repository, "fast-import", "--quiet", stdin=stream)
        return _git(repository, "diff-tree", "-r", "--patch", "--binary", "before", "after")


def _content(copy: Copy, change: Change) -> bytes:
    folder, name = os.path.split(change.path)
    with copy.view.find(folder) as parent:
        kind: Kind = "link" if change.mode == LINK_MODE else "file"
        return b"".join(content_of(Entry(parent.fd, parent.folder, name, kind)))


def _commit(stream: IO[bytes], branch: str, files: Iterable[tuple[str, int, bytes]]) -> None:
    stream.write(f"commit refs/heads/{branch}\ncommitter planter <> 0 +0000\ndata 0\n".encode())
    for path, mode, content in files:
        quoted = "".join(f"\\{byte:03o}" for byte in os.fsencode(path))
        stream.writelines([f'M {mode:o} inline "{quoted}"\ndata {len(content)}\n'.encode(), content, b"\n"])


def _git(repository: str, *arguments: str, stdin: IO[bytes] | None = None) -> bytes:
    environment = {"GIT_DIR": repository, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
    done = subprocess.run(
        [git_program(), *arguments], cwd=repository, env=environment, stdin=stdin, capture_output=True
    )
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip()[:300]
        raise Refusal("workspace/unavailable", f"The patch could not be made: {cause}")
    return done.stdout
