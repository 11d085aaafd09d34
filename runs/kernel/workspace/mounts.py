"""The credential files in the folders that commands see read-only."""

import os
from collections import deque
from contextlib import suppress

from runs.kernel.workspace.credential_files import is_credential_file
from runs.kernel.workspace.hidden import holds_private_key
from runs.kernel.workspace.jobs import Job
from runs.kernel.workspace.source import WorkspaceSource
from runs.kernel.workspace.view import HEAD_BYTES

# An owner's credentials lie near the top. Deeper down are installed packages, whose sample keys are public.
_DEPTH = 3


def mounts_of(source: WorkspaceSource) -> list[str]:
    return [os.path.abspath(os.path.expanduser(mount)) for mount in source.mounts]


def credentials_in_mounts(source: WorkspaceSource) -> Job[list[str]]:
    found = []
    folders = deque((mount, 1) for mount in mounts_of(source))
    while folders:
        folder, level = folders.popleft()
        with suppress(OSError), os.scandir(folder) as scan:
            for item in scan:
                if item.is_symlink():  # What it leads to is judged by its own name, or is not in the sandbox.
                    continue
                if is_credential_file(folder + "/", item.name, item.is_dir()) and not _is_public(item):
                    found.append(item.path)
                elif item.is_dir() and level < _DEPTH:
                    folders.append((item.path, level + 1))
                yield
    return found


def _is_public(item: os.DirEntry[str]) -> bool:
    """Programs need their lists of certificates, and a virtualenv is often called .env."""
    if item.is_dir():
        return os.path.isfile(f"{item.path}/pyvenv.cfg")
    if item.name.endswith(".pem") and item.is_file():
        with suppress(OSError), open(item.path, "rb") as file:
            return not holds_private_key(file.read(16 * HEAD_BYTES))
    return False
