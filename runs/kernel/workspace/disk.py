"""Measuring and removing whole trees under PLNT_HOME, hidden files included."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from runs.kernel.errors import Refusal
from runs.kernel.workspace.jobs import Job

MAX_FILES = 200_000
UNFINISHED = ".unfinished-"


class Size(NamedTuple):
    bytes: int
    files: int

    def exceeds(self, other: Size) -> bool:
        return self.bytes > other.bytes or self.files > other.files


def limit_text(max_bytes: int) -> str:
    return f"{max_bytes / 1e6:g} MB (PLNT_WORKSPACE_MAX_MB) or {MAX_FILES:,} files"


def check_size(size: Size, max_bytes: int, advice: str) -> None:
    if size.exceeds(Size(max_bytes, MAX_FILES)):
        raise Refusal("workspace/too_large", f"The workspace is too large: over {limit_text(max_bytes)}. {advice}")


def measure(root: Path) -> Job[Size]:
    size = files = 0
    folders = [str(root)]
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as scan:
            for item in scan:
                files += 1
                with suppress(OSError):  # A running command may have just removed it.
                    if item.is_dir(follow_symlinks=False):
                        folders.append(item.path)
                    else:
                        size += item.stat(follow_symlinks=False).st_size
                yield
    return Size(size, files)


def unfinished_folder(parent: Path) -> Path:
    """A private folder, to be renamed once its contents are whole."""
    parent.mkdir(0o700, parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=UNFINISHED, dir=parent))


def remove(tree: Path) -> None:
    """Unlike `shutil.rmtree`, these cope with any depth and with folders that a command has locked."""
    if os.path.lexists(tree) and subprocess.run(["rm", "-rf", "--", tree], capture_output=True).returncode:
        subprocess.run(["chmod", "-R", "u+rwX", "--", tree], capture_output=True)
        subprocess.run(["rm", "-rf", "--", tree], capture_output=True)


@contextmanager
def refusing(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Refusal("workspace/unavailable", f"{action}: {error.strerror}.") from None
