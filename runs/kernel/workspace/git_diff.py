"""A diff of two sets of files, made by git.

Git never sees a workspace. Both sides are fed to an empty repository, with no configuration, so nothing that a command
wrote can make it run a hook, filter or driver.
"""

import os
import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from typing import IO, NamedTuple

from runs.kernel.errors import Refusal
from runs.kernel.workspace.clones import git_program
from runs.kernel.workspace.jobs import Job

_POLL_SECONDS = 0.005


class Blob(NamedTuple):
    path: str
    mode: int  # As git writes it.
    content: bytes


def git_diff(before: Iterable[Blob], after: Iterable[Blob], *options: str, most: int = -1) -> Job[bytes]:
    """Its first `most` bytes. Raises `Refusal` or `OSError`."""
    with (
        tempfile.TemporaryDirectory() as repository,
        tempfile.TemporaryFile() as stream,
        tempfile.TemporaryFile() as diff,
    ):
        yield from _commit(stream, "before", before)
        yield from _commit(stream, "after", after)
        stream.seek(0)
        yield from _git(repository, "init", "--bare", "--template=")
        yield from _git(repository, "fast-import", "--quiet", stdin=stream)
        yield from _git(repository, "diff-tree", "-r", "--patch", *options, "before", "after", stdout=diff)
        diff.seek(0)
        return diff.read(most)


def _commit(stream: IO[bytes], branch: str, blobs: Iterable[Blob]) -> Job[None]:
    stream.write(f"commit refs/heads/{branch}\ncommitter planter <> 0 +0000\ndata 0\n".encode())
    for path, mode, content in blobs:
        quoted = "".join(f"\\{byte:03o}" for byte in os.fsencode(path))
        stream.writelines([f'M {mode:o} inline "{quoted}"\ndata {len(content)}\n'.encode(), content, b"\n"])
        yield


def _git(
    repository: str, *arguments: str, stdin: IO[bytes] | None = None, stdout: IO[bytes] | None = None
) -> Job[None]:
    environment = {"GIT_DIR": repository, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            [git_program(), "-c", "core.quotePath=false", *arguments],
            cwd=repository,
            env=environment,
            stdin=stdin or subprocess.DEVNULL,
            stdout=stdout or subprocess.DEVNULL,
            stderr=errors,
        ) as process,
    ):
        try:
            while process.poll() is None:
                yield
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
        finally:
            process.kill()
        if process.returncode:
            errors.seek(0)
            cause = errors.read(300).decode(errors="replace").strip()
            raise Refusal("workspace/unavailable", f"The changes could not be compared: {cause}")
