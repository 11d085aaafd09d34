"""A workspace as one run has it open."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager

from runs.kernel.errors import CallFailed
from runs.kernel.workspace.changes import changes_in, digest_of
from runs.kernel.workspace.clones import cloned, hold_checkout
from runs.kernel.workspace.copies import Copy, has_copy, make_copy
from runs.kernel.workspace.disk import Size, measure, refusing
from runs.kernel.workspace.hidden import Rules
from runs.kernel.workspace.jobs import Job, T, in_turns
from runs.kernel.workspace.listing import overview
from runs.kernel.workspace.mounts import credentials_in_mounts
from runs.kernel.workspace.source import WorkspaceSource, real_folder, real_path
from runs.kernel.workspace.view import View


class OpenWorkspace:
    def __init__(self, source: WorkspaceSource, view: View, copy: Copy | None = None) -> None:
        """`copy` is given only when the run may write."""
        self.source, self.view, self._copy = source, view, copy
        self.size: Size | None = None  # Of the copy, while it is known.
        self.saving = asyncio.Lock()  # Of two edits at once, the second must start from the first's result.
        self._covered: list[str] | None = None
        self._writes = self._writing = 0
        self._fingerprint = (-1, "")  # With the number of writes before it.

    async def in_turns(self, job: Job[T], *, is_bulky: bool = False) -> T:
        return await in_turns(job, self.source.tenant, is_bulky=is_bulky)

    async def listing(self) -> str:
        """A few files for the prompt: one relative path on each line, folders ending in a slash."""
        return overview(self.view)

    async def fingerprint(self) -> str:
        """A value that differs once a tool has changed the workspace's files, caches apart."""
        if self._copy and (self._writing or self._fingerprint[0] != self._writes):
            writes = self._writes
            try:
                self._fingerprint = writes, digest_of(await self.in_turns(changes_in(self._copy)))
            except OSError as error:
                self._fingerprint = writes, str(error)
        return self._fingerprint[1]

    async def measured(self, copy: Copy) -> Size:
        self.size = self.size or await self.in_turns(measure(copy.files))
        return self.size

    async def covered(self) -> list[str]:
        """The paths in the read-only folders that a command must not see."""
        if self._covered is None:
            self._covered = await self.in_turns(credentials_in_mounts(self.source))
        return self._covered

    def writable_copy(self) -> Copy:
        if not self._copy:
            raise CallFailed("This session is read-only.")
        return self._copy

    @contextmanager
    def writing(self) -> Iterator[Copy]:
        copy = self.writable_copy()
        self._writing += 1
        try:
            yield copy
        finally:
            self._writing -= 1
            self._writes += 1


async def open_workspace(source: WorkspaceSource, *, writable: bool) -> OpenWorkspace:
    """Raises `Refusal` with the cause."""
    with refusing("The workspace could not be opened"):
        if not has_copy(source.home, source.session_id):
            clone = await cloned(source.location, source.home, source.max_bytes) if source.git else None
            view = source_view(source, clone)
            if not writable:
                return OpenWorkspace(source, view)
            await in_turns(make_copy(view, source.home, source.session_id, source.max_bytes), source.tenant)
        copy = Copy(source.home, source.session_id)
        os.utime(copy.folder)  # Its age, for pruning.
        return OpenWorkspace(source, copy.view, copy if writable else None)


def source_view(source: WorkspaceSource, clone: str | None) -> View:
    if clone:
        view = View(clone, Rules(clone, set(), []))
        hold_checkout(clone, view)
        return view
    home = real_path(source.home)
    root = real_folder(source.location, home)
    return View(root, Rules.of_folder(root, home))
