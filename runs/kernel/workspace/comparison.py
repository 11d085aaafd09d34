"""The workspace as tools see it now, against its baseline: file by file, masked, and with numbered lines."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from runs.kernel.workspace.baseline import MAX_FILE_BYTES, MAX_SIDE_BYTES, SUBMODULE_MODE, Baseline, Former
from runs.kernel.workspace.changes import changes_in, content_of
from runs.kernel.workspace.copies import Copy
from runs.kernel.workspace.encoding import decoded, in_utf8, is_binary
from runs.kernel.workspace.git_diff import Blob, git_diff
from runs.kernel.workspace.hidden import holds_private_key
from runs.kernel.workspace.jobs import Job
from runs.kernel.workspace.pages import Mask, check_for_key
from runs.kernel.workspace.view import Entry, Missing, View, shown

_PLAIN_MODE = 0o100644
_FILE_START = re.compile(r"^diff --git a/(\d+) b/(\d+)\n", re.MULTILINE)
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")


@dataclass
class FileDiff:
    path: str
    status: str
    remarks: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)


class Diff(NamedTuple):
    commit: str
    files: list[FileDiff]
    hidden: int


class _Hidden(Exception):
    """For what it holds, or for where it leads."""


class Comparison:
    """Git is given each file under its place in a list, so no name needs quoting, or can be that of a git setting."""

    def __init__(self, view: View, mask: Mask) -> None:
        self._view, self._mask = view, mask
        self._files: list[FileDiff] = []
        self._before: list[Blob] = []
        self._after: list[Blob] = []
        self._room = MAX_SIDE_BYTES

    def against(self, baseline: Baseline, copy: Copy | None) -> Job[Diff]:
        formers, hidden = baseline.files, baseline.hidden
        if copy:
            formers = (yield from _changed_by_tools(copy)) | formers
        for path, former in sorted(formers.items()):
            try:
                yield from self._add(path, former)
            except _Hidden:
                hidden += 1
            yield
        patch = yield from git_diff(self._before, self._after, "--text", "--find-renames", "--unified=5")
        files = yield from self._filled_from(patch.decode())
        return Diff(baseline.commit, files, hidden)

    def _add(self, path: str, former: Former) -> Job[None]:
        if SUBMODULE_MODE in (former.mode, former.later_mode):
            self._files.append(FileDiff(path, "changed", ["It is a submodule, so it is not compared."]))
            return
        if former.content and holds_private_key(former.content):
            raise _Hidden
        exists, content = yield from self._now(path)
        if not (former.mode or former.later_mode or content != b""):
            return  # Empty, and unknown to git, such as the file that this run's output is being sent to.
        file = FileDiff(path, "changed" if former.mode and exists else "added" if exists else "deleted")
        if former.mode and former.later_mode not in (0, former.mode):
            file.remarks.append(f"Its mode was {former.mode:o}, and is {former.later_mode:o}.")
        if former.content is None or content is None:
            file.remarks.append("It is too large to compare.")
        elif file.status == "changed" and former.content == content:
            if not file.remarks:
                return
        elif is_binary(former.content) or is_binary(content):
            file.remarks.append("It is a binary file.")
        else:
            self._compare(former.content if former.mode else None, content if exists else None)
        self._files.append(file)

    def _now(self, path: str) -> Job[tuple[bool, bytes | None]]:
        """Whether it is there, and its content unless that is too large."""
        folder, name = os.path.split(path)
        try:
            with self._view.find(folder) as parent:
                if parent.path != os.path.join(folder, ""):  # A file or a link has taken the folder's place.
                    return False, b""
                entry = Entry.at(parent.fd, parent.folder, name)
                if entry.kind not in ("file", "link"):
                    return False, b""
                return True, (yield from self._read(entry))
        except Missing:
            return False, b""

    def _read(self, entry: Entry) -> Job[bytes | None]:
        if self._view.kind_in_sight(entry) is None:
            raise _Hidden
        if entry.kind == "file":
            with entry.open() as file:
                try:
                    yield from check_for_key(file)
                except Missing:
                    raise _Hidden from None
        if (size := entry.status().st_size) > min(self._room, MAX_FILE_BYTES):
            return None
        self._room -= size
        return b"".join(content_of(entry))

    def _compare(self, before: bytes | None, after: bytes | None) -> None:
        for side, content in (self._before, before), (self._after, after):
            if content is not None:
                text = self._mask(decoded(in_utf8(content)))
                side.append(Blob(str(len(self._files)), _PLAIN_MODE, text.encode()))

    def _filled_from(self, patch: str) -> Job[list[FileDiff]]:
        _, *parts = _FILE_START.split(patch)
        renamed = set()
        for old, new, hunks in zip(map(int, parts[::3]), map(int, parts[1::3]), parts[2::3], strict=True):
            file = self._files[new]
            file.lines = list(_numbered(hunks, as_it_was=file.status == "deleted"))
            if old != new:
                renamed.add(old)
                file.status = "renamed"
                file.remarks.append(f"It was {shown(self._files[old].path)}.")
            yield
        for file in self._files:
            if file.status == "changed" and not (file.lines or file.remarks):
                file.remarks.append("Only its line endings or its encoding differ.")
        return [file for place, file in enumerate(self._files) if place not in renamed]


def _changed_by_tools(copy: Copy) -> Job[dict[str, Former]]:
    formers = {}
    for change in (yield from changes_in(copy)):
        formers[change.path] = Former(later_mode=change.mode)
        if before := change.before:
            content = b"".join(copy.content_of(before)) if before.size <= MAX_FILE_BYTES else None
            formers[change.path] = Former(before.mode, content, change.mode)
        yield
    return formers


def _numbered(hunks: str, *, as_it_was: bool) -> Iterator[str]:
    """Each line with the number that `read_file` gives it. A removed one has none, unless its whole file is gone."""
    number = None
    for line in hunks.split("\n")[:-1]:
        if hunk := _HUNK.match(line):
            number = int(hunk[1] if as_it_was else hunk[2])
            yield line
        elif number is None or line.startswith("\\"):
            continue
        elif line.startswith("-") and not as_it_was:
            yield f"\t{line}"
        else:
            yield f"{number}\t{line}"
            number += 1
