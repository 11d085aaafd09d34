"""A workspace as one run has it open."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager

from runs.kernel.errors import CallFailed
from runs.kernel.workspace.baseline import Baseline, baseline_of
from runs.kernel.workspace.changes import changes_in, digest_of
from runs.kernel.workspace.clones import cloned, hold_checkout
from runs.kernel.workspace.comparison import Comparison, Diff
from runs.kernel.workspace.copies import Copy, has_copy, make_copy
from runs.kernel.workspace.disk import Size, measure, refusing, remove, unfinished_folder
from runs.kernel.workspace.hidden import Rules
from runs.kernel.workspace.jobs import Job, in_turns
from runs.kernel.workspace.listing import overview
from runs.kernel.workspace.mounts import credentials_in_mounts
from runs.kernel.workspace.pages import Mask
from runs.kernel.workspace.revisions import check_out
from runs.kernel.workspace.source import WorkspaceSource, real_folder, real_path
from runs.kernel.workspace.view import View


class OpenWorkspace:
    def __init__(
        self,
        source: WorkspaceSource,
        view: View,
        copy: Copy | None = None,
        baseline: Baseline | None = None,
        *,
        writable: bool = False,
    ) -> None:
        self.source, self.view, self._copy = source, view, copy
        self._baseline, self._writable = baseline, writable
        self._diff: tuple[int, Diff] | None = None  # With the number of writes before it.
        self.size: Size | None = None  # Of the copy, while it is known.
        self.saving = asyncio.Lock()  # Of two edits at once, the second must start from the first's result.
        self._covered: list[str] | None = None
        self._writes = self._writing = 0
        self._fingerprint = (-1, "")  # With the number of writes before it.

    async def in_turns[T](self, job: Job[T], *, is_bulky: bool = False) -> T:
        return await in_turns(job, self.source.tenant, is_bulky=is_bulky)

    async def listing(self) -> str:
        """A few files for the prompt: one relative path on each line, folders ending in a slash."""
        return overview(self.view)

    async def fingerprint(self) -> str:
        """A value that differs once a tool has changed the workspace's files, caches apart."""
        if self._copy and self._writable and (self._writing or self._fingerprint[0] != self._writes):
            writes = self._writes
            try:
                self._fingerprint = writes, digest_of(await self.in_turns(changes_in(self._copy)))
            except OSError as error:
                self._fingerprint = writes, str(error)
        return self._fingerprint[1]

    async def diff(self, mask: Mask) -> Diff:
        """Since the session's base, with what tools have changed."""
        if self._baseline is None:
            raise CallFailed("This session names no base to compare with.")
        if self._diff is None or self._writing or self._diff[0] != self._writes:
            writes, comparing = self._writes, Comparison(self.view, mask).against(self._baseline, self._copy)
            self._diff = writes, await self.in_turns(comparing, is_bulky=True)
        return self._diff[1]

    async def measured(self, copy: Copy) -> Size:
        self.size = self.size or await self.in_turns(measure(copy.files))
        return self.size

    async def covered(self) -> list[str]:
        """The paths in the read-only folders that a command must not see."""
        if self._covered is None:
            self._covered = await self.in_turns(credentials_in_mounts(self.source))
        return self._covered

    def writable_copy(self) -> Copy:
        if not (self._copy and self._writable):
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
        if has_copy(source.home, source.session_id):
            return await _open_copy(source, writable)
        if source.git and (source.ref or source.base):
            await _copy_a_revision(source)
        else:
            clone = await cloned(source.location, source.home, source.max_bytes) if source.git else None
            view = source_view(source, clone)
            if not writable:
                baseline = await _baseline(source, view, source.base)
                return OpenWorkspace(source, view, baseline=baseline)
            await _copy(source, view, source.base)
        return await _open_copy(source, writable)


async def _open_copy(source: WorkspaceSource, writable: bool) -> OpenWorkspace:
    copy = Copy(source.home, source.session_id)
    os.utime(copy.folder)  # Its age, for pruning.
    baseline = await in_turns(Baseline.load(copy.folder / "base"), source.tenant) if source.base else None
    return OpenWorkspace(source, copy.view, copy, baseline, writable=writable)


async def _copy_a_revision(source: WorkspaceSource) -> None:
    """Even for a session that only reads: a branch moves on, and all its runs must see the same commit."""
    folder = unfinished_folder(source.home.absolute() / "copies")
    try:
        base = await check_out(source, folder)
        await _copy(source, View(str(folder), Rules(str(folder), set(), [])), base)
    finally:
        await asyncio.to_thread(remove, folder)


async def _copy(source: WorkspaceSource, view: View, base: str | None) -> None:
    baseline = await _baseline(source, view, base)
    await in_turns(make_copy(view, source.home, source.session_id, source.max_bytes, baseline), source.tenant)


async def _baseline(source: WorkspaceSource, view: View, base: str | None) -> Baseline | None:
    return await in_turns(baseline_of(view, base), source.tenant, is_bulky=True) if base else None


def source_view(source: WorkspaceSource, clone: str | None) -> View:
    if clone:
        view = View(clone, Rules(clone, set(), []))
        hold_checkout(clone, view)
        return view
    home = real_path(source.home)
    root = real_folder(source.location, home)
    return View(root, Rules.of_folder(root, home))
