"""A diff of two sets of files, made by git.

Git never sees a workspace. Both sides are fed to an empty repository, with no configuration, so nothing that a command
wrote can make it run a hook, filter or driver.
"""

import os
import tempfile
from collections.abc import Iterable
from typing import IO, NamedTuple

from runs.kernel.workspace.git_process import Git
from runs.kernel.workspace.jobs import Job


class Blob(NamedTuple):
    path: str
    mode: int  # As git writes it.
    content: bytes


def git_diff(before: Iterable[Blob], after: Iterable[Blob], *options: str, most: int = -1) -> Job[bytes]:
    """Its first `most` bytes. Raises `Refusal` or `OSError`."""
    with tempfile.TemporaryDirectory() as repository, tempfile.TemporaryFile() as stream:
        git = Git(repository, repository)
        yield from _commit(stream, "before", before)
        yield from _commit(stream, "after", after)
        stream.seek(0)
        yield from git.run("init", "--bare", "--template=")
        yield from git.run("fast-import", "--quiet", stdin=stream)
        return (yield from git.run("diff-tree", "-r", "--patch", *options, "before", "after", most=most))


def _commit(stream: IO[bytes], branch: str, blobs: Iterable[Blob]) -> Job[None]:
    stream.write(f"commit refs/heads/{branch}\ncommitter planter <> 0 +0000\ndata 0\n".encode())
    for path, mode, content in blobs:
        quoted = "".join(f"\\{byte:03o}" for byte in os.fsencode(path))
        stream.writelines([f'M {mode:o} inline "{quoted}"\ndata {len(content)}\n'.encode(), content, b"\n"])
        yield
