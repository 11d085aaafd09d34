"""Where git keeps what it ignores: each folder's .gitignore, a repository's info/exclude, and the user's own list."""

import errno
import os
import shutil
import stat
import subprocess
import sys
import time
from functools import lru_cache
from typing import NamedTuple

from runs.kernel.workspace.encoding import in_utf8

CASE_MATTERS = sys.platform != "darwin"
_MAX_BYTES = 256_000
_FLAGS = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY
_SETTINGS_SECONDS = 60  # How long a change to a file that git's settings only include can go unnoticed.


class Excludes(NamedTuple):
    text: str = ""  # It ranks below every .gitignore.
    ignore_case: bool = False


def gitignore_in(folder: str) -> str:
    """`folder` ends in a slash. Git does not follow a link here."""
    return _read(folder + ".gitignore", _FLAGS | os.O_NOFOLLOW)


def is_repository(folder: str) -> bool:
    return os.access(folder + ".git", os.F_OK)


def excludes_of(repository: str) -> Excludes:
    """`repository` is the top of a working tree, and ends in a slash."""
    _, shared = git_folders(repository)
    own = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    settings = (f"{shared}/config", os.path.expanduser("~/.gitconfig"), f"{own}/git/config")
    stamp = (*map(changed_at, settings), time.monotonic() // _SETTINGS_SECONDS)
    named, ignore_case = _settings(repository, stamp)
    users = os.path.join(repository, named) if named else f"{own}/git/ignore"
    texts = _read(users, _FLAGS), _read(f"{shared}/info/exclude", _FLAGS)
    return Excludes("\n".join(filter(None, texts)), ignore_case)


def changed_at(path: str) -> int:
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return 0


def git_folders(repository: str) -> tuple[str, str]:
    """The working tree's own, and the one that it shares. In a submodule or a further tree, .git only names them."""
    folder = repository + ".git"
    if named := _path_in(folder).removeprefix("gitdir: "):
        folder = os.path.join(repository, named)
        return folder, os.path.join(folder, _path_in(f"{folder}/commondir"))
    return folder, folder


def _path_in(file: str) -> str:
    return os.fsdecode(_read(file, _FLAGS).encode("latin-1")).partition("\0")[0].strip()


@lru_cache(maxsize=256)
def _settings(repository: str, _stamp: object) -> tuple[str, bool]:
    named = _setting(repository, "path", "core.excludesFile")
    return named, _setting(repository, "bool", "core.ignoreCase") == "true"


def _setting(repository: str, kind: str, name: str) -> str:
    """`git config` only reads: it runs nothing that a repository names."""
    if not (git := shutil.which("git")):
        return ""
    argv = [git, f"--git-dir={repository}.git", "config", f"--type={kind}", "--get", name]
    try:
        done = subprocess.run(argv, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, timeout=5)
    except subprocess.TimeoutExpired:
        raise OSError(errno.ETIMEDOUT, "git's settings cannot be read") from None
    return os.fsdecode(done.stdout).removesuffix("\n")


def _read(path: str, flags: int) -> str:
    """As Latin-1, since git matches bytes. One that cannot be read raises, rather than unhide what it names."""
    try:
        fd = os.open(path, flags)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            return ""
        raise OSError(error.errno, f"{_called(path)} cannot be read ({error.strerror})") from None
    try:
        status = os.fstat(fd)
        if not stat.S_ISREG(status.st_mode):
            return ""
        if status.st_size > _MAX_BYTES:
            raise OSError(errno.EFBIG, f"{_called(path)} is larger than {_MAX_BYTES:,} bytes")
        # Git cannot read the UTF-16 that PowerShell writes, but what such a file names was meant to be hidden.
        return in_utf8(os.read(fd, status.st_size)).decode("latin-1")
    finally:
        os.close(fd)


def _called(path: str) -> str:
    return "a .gitignore" if path.endswith("/.gitignore") else "one of git's lists of excluded files"
