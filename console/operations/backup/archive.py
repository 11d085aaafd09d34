"""The backup file, a gzipped tar:

planter-backup.json  the kind of database, its migrations, and the time
secret_key           without which stored credentials cannot be read
database             an SQLite file, or pg_dump's custom format
copies/              the sessions' private workspace copies
"""

import errno
import gzip
import os
import shutil
import stat
import tarfile
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO

from runs.kernel.errors import Refusal

MANIFEST, KEY, DATABASE, COPIES = "planter-backup.json", "secret_key", "database", "copies"
_DEEPEST = 110  # No tool or patch sees past 100 folders.
_CHANGED_MEANWHILE = errno.ENOENT, errno.ELOOP, errno.ENOTDIR
_CHUNK = 2**20


def invalid(cause: str) -> Refusal:
    return Refusal("backup/invalid", f"This is not a whole Planter backup: {cause}. Nothing was changed.")


def pack(file: IO[bytes], parts: Path, home: Path) -> list[str]:
    """`parts` holds all but the copies. Returns what could not be read of those."""
    with tarfile.open(fileobj=file, mode="w:gz", compresslevel=1) as tar:
        for name in MANIFEST, KEY, DATABASE:
            (parts / name).chmod(0o600)
            tar.add(parts / name, name)
        packer = _Packer(tar, parts)
        for copy in sorted(home.glob(f"{COPIES}/[!.]*")):
            packer.add(str(copy), f"{COPIES}/{copy.name}", None)
    return packer.unread


class _Packer:
    """A command may be changing a copy as it is read. So no link is followed, and each file is measured once read."""

    def __init__(self, tar: tarfile.TarFile, scratch: Path) -> None:
        self._tar, self._scratch = tar, str(scratch)
        self.unread: list[str] = []

    def add(self, name: str, path: str, parent: int | None) -> None:
        try:
            kind = stat.S_IFMT(os.lstat(name, dir_fd=parent).st_mode)
            if kind == stat.S_IFLNK:
                link = tarfile.TarInfo(path)
                link.type, link.linkname = tarfile.SYMTYPE, os.readlink(name, dir_fd=parent)
            elif kind in (stat.S_IFDIR, stat.S_IFREG) and path.count("/") < _DEEPEST:
                fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
            else:
                return
        except OSError as error:
            if error.errno not in _CHANGED_MEANWHILE:
                self.unread.append(path)
            return
        if kind == stat.S_IFLNK:
            self._tar.addfile(link)
            return
        try:
            self._add_opened(fd, path)
        finally:
            os.close(fd)

    def _add_opened(self, fd: int, path: str) -> None:
        member, status = tarfile.TarInfo(path), os.fstat(fd)
        member.mode, member.mtime = status.st_mode & 0o777, int(status.st_mtime)
        if stat.S_ISDIR(status.st_mode):
            member.type = tarfile.DIRTYPE
            self._tar.addfile(member)
            for name in sorted(os.listdir(fd)):
                self.add(name, f"{path}/{name}", fd)
        elif stat.S_ISREG(status.st_mode):
            with open(fd, "rb", closefd=False) as file, tempfile.SpooledTemporaryFile(_CHUNK, dir=self._scratch) as got:
                shutil.copyfileobj(file, got)
                member.size = got.tell()
                got.seek(0)
                self._tar.addfile(member, got)


def unpack(file: Path, target: Path) -> None:
    """Into an empty folder. Each member goes into a real folder that was made here, so none can land outside it."""
    folders: dict[str, float] = {COPIES: 0}
    (target / COPIES).mkdir(0o700)
    try:
        with gzip.open(file) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
            for member in tar:
                if not _belongs(member, folders.__contains__):
                    raise invalid(f"it holds {member.name!r:.200}, which has no place in one")
                _extract(tar, member, target / member.name)
                if member.isdir():
                    folders[member.name] = member.mtime
            while stream.read(_CHUNK):  # The checksum is at the very end.
                pass
        for name, mtime in folders.items():
            os.utime(target / name, (mtime, mtime))  # A copy's age, for pruning.
    except tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, FileExistsError, ValueError, OverflowError:
        raise invalid("it is damaged, cut short, or another kind of file") from None
    for name in MANIFEST, KEY, DATABASE:
        if not (target / name).exists():
            raise invalid(f"it has no {name}")


def _belongs(member: tarfile.TarInfo, is_folder: Callable[[str], bool]) -> bool:
    if member.name in (MANIFEST, KEY, DATABASE):
        return member.isfile()
    parent, _, name = member.name.rpartition("/")
    among_files = parent.split("/")[2:3] == ["files"]
    is_plain = member.isfile() or member.isdir() or (member.issym() and among_files)
    return is_plain and is_folder(parent) and name not in ("", ".", "..")


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo, path: Path) -> None:
    if member.issym():
        path.symlink_to(member.linkname)
    elif member.isdir():
        path.mkdir(member.mode & 0o777 | 0o700)
    elif content := tar.extractfile(member):
        with path.open("xb") as written:
            shutil.copyfileobj(content, written)
        path.chmod(member.mode & 0o777 | 0o600)
        os.utime(path, (member.mtime, member.mtime))
