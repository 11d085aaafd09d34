"""The only way to a workspace's files.

A path is followed one name at a time from an open folder, and the system never follows a link. So what was checked is
what is opened, even while a command rearranges the tree. What is hidden is reported as missing.
"""

import errno
import os
import re
import stat
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Literal, NamedTuple

from runs.kernel.workspace.hidden import Rules, holds_private_key
from runs.kernel.workspace.source import within

HEAD_BYTES = 65_536  # How much of a file is read as it is opened.
READ_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
MOUNT_POINT = "/workspace"  # Where a command sees the workspace, and so how its output names files.
_FOLDER_FLAGS = READ_FLAGS | os.O_DIRECTORY
_MAX_DEPTH = 100
_MAX_LINKS = 20

Kind = Literal["file", "folder", "link", "other"]
_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}


class Missing(OSError):
    def __init__(self, cause: str = "no such file or folder in the workspace") -> None:
        super().__init__(errno.ENOENT, cause)


class File(NamedTuple):
    fd: int
    status: os.stat_result
    head: bytes  # Its first `HEAD_BYTES`.

    def __enter__(self) -> File:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.fd)

    def read(self, offset: int, size: int = HEAD_BYTES) -> bytes:
        if offset + size <= len(self.head) or len(self.head) < HEAD_BYTES:
            return self.head[offset : offset + size]
        return os.pread(self.fd, size, offset)

    def chunks(self, offset: int = 0) -> Iterator[bytes]:
        while offset < self.status.st_size and (chunk := self.read(offset)):
            yield chunk
            offset += len(chunk)


class Entry(NamedTuple):
    """A name that the rules allow, in a folder that is open for as long as the entry is in hand."""

    fd: int
    folder: str
    name: str  # Empty for the folder itself. That of a file yet to be written starts with any folders that it lacks.
    kind: Kind | None  # None for a file that is yet to be written.

    @classmethod
    def at(cls, fd: int, folder: str, name: str) -> Entry:
        return cls(fd, folder, name, _kind_at(fd, name))

    @property
    def path(self) -> str:
        return self.folder + self.name

    def status(self) -> os.stat_result:
        return os.stat(self.name, dir_fd=self.fd, follow_symlinks=False)

    def target(self) -> str:
        return os.readlink(self.name, dir_fd=self.fd)

    def open(self) -> File:
        if self.kind == "folder":
            raise OSError(errno.EISDIR, "it is a folder, not a file")
        if self.kind != "file":
            raise Missing
        fd = os.open(self.name, READ_FLAGS, dir_fd=self.fd)
        try:
            status = os.fstat(fd)
            if not stat.S_ISREG(status.st_mode) or holds_private_key(head := os.read(fd, HEAD_BYTES)):
                raise Missing
        except OSError:
            os.close(fd)
            raise
        return File(fd, status, head)


Unreadable = Callable[[Entry, OSError], None]


class View:
    def __init__(self, root: str, rules: Rules) -> None:
        self.root, self.rules = root, rules

    @contextmanager
    def find(self, path: str, *, to_write: bool = False) -> Iterator[Entry]:
        """What `path` leads to, links followed. With `to_write` it need not exist yet. Raises `OSError`."""
        trail = [(os.open(self.root, _FOLDER_FLAGS), "")]
        try:
            yield self._follow(trail, self._names(path, MOUNT_POINT), to_write)
        finally:
            for fd, _ in trail:
                os.close(fd)

    def make_folders(self, path: str) -> None:
        """Those that the file at `path` lacks."""
        while True:
            with self.find(path, to_write=True) as entry, suppress(FileExistsError):
                folder, slash, _ = entry.name.partition("/")
                if not slash:
                    return
                os.mkdir(folder, dir_fd=entry.fd)

    def kind_in_sight(self, entry: Entry) -> Kind | None:
        """File or folder; None for a private key, a device, or a link that leads to nothing in sight."""
        with suppress(OSError):
            if entry.kind == "link":
                with self.find(entry.path) as target:
                    return self.kind_in_sight(target)
            if entry.kind == "folder":
                return "folder"
            with entry.open():
                return "file"
        return None

    def entries(self, fd: int, folder: str, most: int | None = None) -> list[Entry]:
        """By name, from the first `most` that the system gives."""
        with os.scandir(fd) as scan:
            kinds = {item.name: _kind_of(item) for item in islice(scan, most)}
        names = {name: kind == "folder" for name, kind in kinds.items()}
        in_sight = self.rules.in_sight(folder, names, are_all=most is None)
        return [Entry(fd, folder, name, kinds[name]) for name in sorted(in_sight)]

    def walk(self, top: Entry, unreadable: Unreadable = lambda *_: None) -> Generator[Entry]:
        """All below the folder `top`, each folder before its contents. Links are not followed."""
        trail: list[tuple[int, Iterator[Entry]]] = []  # Not recursion: an entry would pass up through every level.
        try:
            self._descend(trail, top, unreadable)
            while trail:
                for entry in trail[-1][1]:
                    yield entry
                    if entry.kind == "folder":
                        self._descend(trail, entry, unreadable)
                        break
                else:
                    os.close(trail.pop()[0])
        finally:
            for fd, _ in trail:
                os.close(fd)

    def _descend(self, trail: list[tuple[int, Iterator[Entry]]], folder: Entry, unreadable: Unreadable) -> None:
        fd = None
        try:
            _check_depth(folder.folder)
            fd = os.open(folder.name or ".", _FOLDER_FLAGS, dir_fd=folder.fd)
            trail.append((fd, iter(self.entries(fd, folder.path + "/" if folder.name else folder.folder))))
        except OSError as error:
            if fd is not None:
                os.close(fd)
            if not folder.name:
                raise
            unreadable(folder, error)

    def _follow(self, trail: list[tuple[int, str]], names: list[str], to_write: bool) -> Entry:
        links = 0
        while names:
            (fd, folder), name = trail[-1], names.pop()
            if name == "..":
                if not folder:
                    raise Missing("it is outside the workspace")
                os.close(trail.pop()[0])
                continue
            entry = Entry.at(fd, folder, name)
            if entry.kind is None and to_write:
                return self._new_file(fd, folder, [name, *reversed(names)])
            if entry.kind is None or self.rules.hides(folder, name, entry.kind == "folder"):
                raise Missing
            if entry.kind == "link":
                if (links := links + 1) > _MAX_LINKS:
                    raise Missing
                names += self._names(entry.target(), self.rules.root or MOUNT_POINT)
            elif names or entry.kind == "folder":
                trail.append((_enter(entry, to_write), entry.path + "/"))
            else:
                return entry
        return Entry(*trail[-1], "", "folder")

    def _new_file(self, fd: int, folder: str, names: list[str]) -> Entry:
        inner = folder
        for count, name in enumerate(names, 1):
            _check_depth(inner)
            if name == ".." or self.rules.hides(inner, name, count < len(names)):
                raise Missing
            inner += name + "/"
        return Entry(fd, folder, "/".join(names), None)

    @staticmethod
    def _names(path: str, root: str) -> list[str]:
        """Last first. An absolute path must start at `root`."""
        relative = within(path, root) if path.startswith("/") else path
        if relative is None:
            raise Missing
        return [name for name in reversed(relative.split("/")) if name not in ("", ".")]


def _enter(entry: Entry, to_write: bool) -> int:
    _check_depth(entry.folder)
    if entry.kind != "folder":
        raise OSError(errno.ENOTDIR, f"{shown(entry.path)} is not a folder") if to_write else Missing()
    return os.open(entry.name, _FOLDER_FLAGS, dir_fd=entry.fd)


def _check_depth(folder: str) -> None:
    if folder.count("/") >= _MAX_DEPTH:
        raise OSError(errno.ENAMETOOLONG, f"folders are nested more than {_MAX_DEPTH} deep")


def _kind_at(fd: int, name: str) -> Kind | None:
    try:
        return _KINDS.get(stat.S_IFMT(os.stat(name, dir_fd=fd, follow_symlinks=False).st_mode), "other")
    except FileNotFoundError, ValueError:
        return None


def _kind_of(item: os.DirEntry[str]) -> Kind:
    if item.is_file(follow_symlinks=False):
        return "file"
    if item.is_symlink():
        return "link"
    return "folder" if item.is_dir() else "other"


def shown(path: str) -> str:
    r"""A path as one line of text: a byte that cannot be printed is written \xNN."""
    if path.isprintable() and "\\x" not in path:
        return path
    return "".join(
        char if char.isprintable() and char != "\\" else "".join(f"\\x{byte:02x}" for byte in os.fsencode(char))
        for char in path
    )


def meant(path: str) -> str:
    """The reverse of `shown`."""
    if "\\x" not in path:
        return path
    escape = re.compile(rb"\\x(?!00)([0-9a-f]{2})")
    return os.fsdecode(escape.sub(lambda match: bytes([int(match[1], 16)]), path.encode(errors="replace")))
