"""One command in the sandbox, watched for what prlimit cannot bound: its whole tree's memory, processes and disk."""

import asyncio
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress

from runs.kernel.tools import bubblewrap
from runs.kernel.workspace import WorkspaceSource
from runs.kernel.workspace.copies import Copy
from runs.kernel.workspace.disk import MAX_FILES, Size, limit_text, measure
from runs.kernel.workspace.jobs import in_turns
from runs.kernel.workspace.process import supervise

MAX_OUTPUT_BYTES = 4_000_000
_WATCH_SECONDS = 0.05


class Overrun(Exception):
    """Why the command was stopped."""


class Command:
    def __init__(self, copy: Copy, source: WorkspaceSource, size: Size, hold: Callable[[int], None]) -> None:
        self._copy, self._source, self._size, self._hold = copy, source, size, hold
        # In a copy that is over its limit already, a command may still run, to clear it up.
        self._allowed = Size(max(size.bytes, source.max_bytes), max(size.files, MAX_FILES))
        self._status = b""
        self.output = bytearray()

    async def run(self, argv: Sequence[str], seconds: float, covered: Sequence[str]) -> int:
        """The exit code. Raises `Overrun`, or `CallFailed` when there is no sandbox."""
        self._status_fd, writer = os.pipe()
        try:
            os.set_blocking(self._status_fd, False)
            line = bubblewrap.confined(argv, str(self._copy.files), self._source, covered, writer)
            async with asyncio.timeout(seconds):
                code = await supervise(line, {}, self._take, [self._watch_processes, self._watch_disk], [writer])
            if code > 0 and self._reported("exit-code") is None:  # The code is bubblewrap's own.
                raise bubblewrap.no_sandbox(self.output.decode(errors="replace"))
            return code if code >= 0 else 128 - code
        except TimeoutError:
            raise Overrun(f"it timed out after {seconds:g} s") from None
        finally:
            os.close(self._status_fd)
            os.close(writer)

    async def check_disk(self) -> Size:
        self._size = await in_turns(measure(self._copy.files), self._source.tenant)
        if self._size.exceeds(self._allowed):
            limit = limit_text(self._source.max_bytes)
            raise Overrun(f"it took the workspace over its limit of {limit}, so remove what it wrote")
        return self._size

    def _take(self, chunk: bytes) -> None:
        self._hold(len(self.output) + len(chunk))
        self.output += chunk
        if len(self.output) > MAX_OUTPUT_BYTES:
            raise Overrun(f"its output passed {MAX_OUTPUT_BYTES // 10**6} MB")

    def _reported(self, key: str) -> int | None:
        with suppress(BlockingIOError):
            self._status += os.read(self._status_fd, 4096)
        found = re.search(rf'"{key}": *(\d+)', self._status.decode())
        return int(found[1]) if found else None

    async def _watch_processes(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            proc = f"/proc/{self._reported('child-pid')}/root/proc"
            with suppress(OSError):
                if not os.path.samefile(proc, "/proc"):  # It is the host's until the sandbox is set up.
                    _check_processes([f"{proc}/{name}" for name in os.listdir(proc) if name.isdigit()])

    async def _watch_disk(self) -> None:
        """Free space is cheap to ask for, so the copy is measured only once enough of it has gone."""
        before = os.statvfs(self._copy.folder)
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            now = os.statvfs(self._copy.folder)
            gone = Size((before.f_bfree - now.f_bfree) * now.f_frsize, before.f_ffree - now.f_ffree)
            if Size(self._size.bytes + gone.bytes, self._size.files + gone.files).exceeds(self._allowed):
                before = now
                await self.check_disk()


def _check_processes(processes: list[str]) -> None:
    if len(processes) > bubblewrap.MAX_PROCESSES:
        raise Overrun(f"it had more than {bubblewrap.MAX_PROCESSES} processes")
    pages = 0
    for process in processes:
        with suppress(OSError, IndexError), open(f"{process}/statm", "rb", 0) as figures:
            pages += int(figures.read(100).split()[1])
    if pages * os.sysconf("SC_PAGE_SIZE") > bubblewrap.MEMORY_BYTES:
        raise Overrun(f"it used more than {bubblewrap.MEMORY_BYTES // 10**6:,} MB of memory")
