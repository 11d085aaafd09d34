"""Where a workspace comes from."""

import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from runs.kernel.errors import Refusal


@dataclass(frozen=True)
class WorkspaceSource:
    location: str  # A folder, or with `git` a URL.
    home: Path  # PLNT_HOME: out of every tool's sight, and where copies and clones are kept.
    session_id: str
    git: bool = False
    mounts: tuple[str, ...] = ()  # Folders that `execute` sees read-only.
    max_bytes: int = 200_000_000  # Of a private copy or a clone.
    tenant: str = ""  # Work on files is served by turns between tenants.
    base: str | None = None  # What `read_diff` compares with.
    ref: str | None = None  # What to check out of a git URL.


def check_folder(path: str, home: Path) -> Path:
    """The real path of a folder that may be a workspace. Raises `Refusal`."""
    return Path(real_folder(path, real_path(home)))


def real_folder(path: str, real_home: str) -> str:
    try:
        path = os.path.expanduser(path)
        os.close(os.open(path, os.O_RDONLY | os.O_DIRECTORY))
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "not a valid path"
        raise Refusal("workspace/not_found", f"The workspace folder {path!r:.300} cannot be used: {cause}.") from None
    folder = real_path(path)
    if within(folder, real_home) is not None:
        raise Refusal("workspace/invalid", f"{path} is inside PLNT_HOME, which no tool may see. Choose another folder.")
    return folder


def within(path: str, folder: str) -> str | None:
    """`path` relative to `folder`, or None if it is outside."""
    prefix = folder.rstrip("/") + "/"
    return path[len(prefix) :] if (path + "/").startswith(prefix) else None


def real_path(path: str | Path) -> str:
    try:
        status = os.stat(path)
    except OSError:
        return os.path.realpath(path)
    return _real_path(path, status.st_dev, status.st_ino, status.st_ctime_ns)


@lru_cache(maxsize=1024)
def _real_path(path: str | Path, *_identity: int) -> str:
    return os.path.realpath(path)
