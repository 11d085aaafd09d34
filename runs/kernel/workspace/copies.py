"""A session's private copy, in PLNT_HOME/copies/<session>:

files/     what the tools work in, and all that a command sees
originals  every file's content as it was copied, end to end, so that a patch never depends on the source
index      one `Original` on each line
terms      what was hidden, and the size limit, when the copy was made
base       the `Baseline`, if the session names a base
fetched    the digest of the changes when they were last downloaded
"""

import json
import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, TextIO

from runs.kernel.errors import Refusal
from runs.kernel.workspace.baseline import Baseline
from runs.kernel.workspace.disk import Size, check_size, remove, unfinished_folder
from runs.kernel.workspace.hidden import Rules, folded
from runs.kernel.workspace.jobs import Job
from runs.kernel.workspace.pages import check_for_key
from runs.kernel.workspace.view import HEAD_BYTES, Entry, File, Missing, View

LINK_MODE = 0o120000
_SESSION_ID = re.compile(r"[\w-][\w.-]{0,127}")
_ADVICE = "Raise the limit, name large files in .gitignore, or use a read-only session, which needs no copy."


class Original(NamedTuple):
    path: str
    mode: int  # As git writes it.
    offset: int
    size: int
    stamp: str


def stamp_of(status: os.stat_result) -> str:
    """A file with the same stamp has not been touched."""
    return f"{status.st_ino} {status.st_mode} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def git_mode(status: os.stat_result) -> int:
    return LINK_MODE if stat.S_ISLNK(status.st_mode) else 0o100755 if status.st_mode & 0o100 else 0o100644


def copy_path(home: Path, session_id: str) -> str:
    if not _SESSION_ID.fullmatch(str(session_id)):
        raise Refusal("workspace/invalid", f"{session_id!r:.200} is not a session's id.")
    return f"{home}/copies/{session_id}"


def has_copy(home: Path, session_id: str) -> bool:
    return os.access(copy_path(home, session_id), os.F_OK)


class Copy:
    def __init__(self, home: Path, session_id: str) -> None:
        self.folder = Path(os.path.realpath(copy_path(home, session_id)))
        self.files = self.folder / "files"
        terms = json.loads((self.folder / "terms").read_bytes())
        self.max_bytes: int = terms["max_bytes"]
        rules = Rules(None, set(terms["sealed"]), terms["outer"], terms["ignores"])
        rules.ignore_case |= terms.get("ignore_case", False)
        self.view = View(str(self.files), rules)

    def originals(self) -> Iterator[Original]:
        with open(self.folder / "index") as index:
            for line in index:
                yield Original(*json.loads(line))

    def content_of(self, original: Original) -> Iterator[bytes]:
        end = original.offset + original.size
        with open(self.folder / "originals", "rb") as originals:
            for offset in range(original.offset, end, HEAD_BYTES):
                yield os.pread(originals.fileno(), min(HEAD_BYTES, end - offset), offset)


def make_copy(view: View, home: Path, session_id: str, max_bytes: int, baseline: Baseline | None = None) -> Job[None]:
    """The copy appears whole or not at all."""
    yield from _weigh(view, max_bytes)
    destination = Path(copy_path(home, session_id))
    folder = unfinished_folder(destination.parent)
    try:
        with open(folder / "originals", "wb") as originals, open(folder / "index", "w") as index:
            copier = _Copier(view, f"{folder}/files/", originals, index, max_bytes)
            yield from copier.run()
        rules = view.rules
        terms = {"sealed": [*rules.sealed, *copier.withheld], "outer": rules.outer, "ignores": rules.ignores}
        (folder / "terms").write_text(json.dumps(terms | {"ignore_case": rules.ignore_case, "max_bytes": max_bytes}))
        if baseline:
            (folder / "base").write_text(baseline.dump())
        try:
            folder.rename(destination)
        except OSError:
            if not destination.exists():  # Otherwise another opening got there first.
                raise
    finally:
        remove(folder)


def _weigh(view: View, max_bytes: int) -> Job[None]:
    """Refuse before anything is written."""
    size = 0
    with view.find("") as root:
        for files, entry in enumerate(view.walk(root), 1):
            with suppress(OSError):
                size += entry.status().st_size if entry.kind == "file" else 0
            check_size(Size(size, files), max_bytes, _ADVICE)
            yield


class _Copier:
    def __init__(self, view: View, target: str, originals: BinaryIO, index: TextIO, max_bytes: int) -> None:
        self._view, self._target, self._max_bytes = view, target, max_bytes
        self._originals, self._index = originals, index
        self._size = self._files = 0
        self.withheld: list[str] = []  # Left out for more than their names. A patch must not land on them.

    def run(self) -> Job[None]:
        os.mkdir(self._target)
        with self._view.find("") as root:
            for entry in self._view.walk(root, self._withhold):
                self._files += 1
                yield from self._copy(entry)
                yield

    def _withhold(self, entry: Entry, _: OSError | None = None) -> None:
        self.withheld.append(folded(entry.path))

    def _copy(self, entry: Entry) -> Job[None]:
        if entry.kind == "folder":
            os.mkdir(self._target + entry.path)
        elif entry.kind == "link" and self._view.kind_in_sight(entry):
            self._copy_link(entry)
        else:
            try:
                file = entry.open()
            except OSError:
                self._withhold(entry)
                return
            with file:
                try:
                    yield from check_for_key(file)
                except Missing:
                    self._withhold(entry)
                else:
                    yield from self._copy_file(entry.path, file)

    def _copy_link(self, entry: Entry) -> None:
        target, path = entry.target(), self._target + entry.path
        if os.path.isabs(target):
            target = os.path.relpath(target, f"{self._view.root}/{entry.folder}")
        os.symlink(target, path)
        offset = self._size
        self._keep(os.fsencode(target))
        self._note(entry.path, offset, os.lstat(path))

    def _copy_file(self, path: str, file: File) -> Job[None]:
        offset = self._size
        with open(self._target + path, "xb", HEAD_BYTES) as written:
            for chunk in file.chunks():
                self._keep(chunk)
                written.write(chunk)
                yield
            written.flush()
            os.chmod(written.fileno(), file.status.st_mode & 0o777 | 0o600)
            os.utime(written.fileno(), ns=(file.status.st_atime_ns, file.status.st_mtime_ns))
            self._note(path, offset, os.fstat(written.fileno()))

    def _keep(self, chunk: bytes) -> None:
        self._size += len(chunk)
        check_size(Size(self._size, self._files), self._max_bytes, _ADVICE)  # The source may have grown.
        self._originals.write(chunk)

    def _note(self, path: str, offset: int, status: os.stat_result) -> None:
        original = Original(path, git_mode(status), offset, self._size - offset, stamp_of(status))
        self._index.write(json.dumps(original) + "\n")
