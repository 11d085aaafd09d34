"""The folder that a session's tools work in."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class WorkspaceSource:
    location: str  # A folder, or with `git` a URL.
    home: Path  # PLNT_HOME: out of every tool's sight, and where copies and clones are kept.
    session_id: str
    git: bool = False
    mounts: tuple[str, ...] = ()  # Folders that `execute` sees read-only.
    max_bytes: int = 200_000_000  # Of a private copy or a clone.


class Workspace:
    async def listing(self) -> str:
        """A few files for the prompt: one relative path on each line, folders ending in a slash."""
        raise NotImplementedError

    async def fingerprint(self) -> object:
        """A value that differs once the workspace's files have changed."""
        raise NotImplementedError


async def open_workspace(source: WorkspaceSource, *, writable: bool) -> Workspace:
    """Raises `Refusal` with the cause."""
    raise NotImplementedError
