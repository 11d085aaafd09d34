"""What the files that have changed since a session's base held there. It has nothing of a hidden file."""

import base64
import io
import json
import os
import tempfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from runs.kernel.errors import Refusal
from runs.kernel.workspace.git_process import Git
from runs.kernel.workspace.jobs import Job
from runs.kernel.workspace.repository import merge_base, stand_in_for
from runs.kernel.workspace.view import View

MAX_FILE_BYTES = 2_000_000  # A larger file is listed, but not compared.
MAX_SIDE_BYTES = 40_000_000  # Of all the files on one side of a comparison.
SUBMODULE_MODE = 0o160000
# Of a submodule only the commit is compared. To look inside, git would run there under that one's own settings.
_DIFF = "diff --raw -z --no-abbrev --relative --no-renames --no-ext-diff --no-textconv --ignore-submodules=dirty"


class Former(NamedTuple):
    mode: int = 0  # As git writes it. 0: there was no such file.
    content: bytes | None = b""  # None: it is too large to compare.
    later_mode: int = 0  # The one that git has for it now, if it has one.


@dataclass(frozen=True)
class Baseline:
    commit: str
    files: dict[str, Former]
    hidden: int  # The number of changed files that git tracks, and no tool may see.

    def dump(self) -> str:
        files = {
            path: [mode, None if content is None else base64.b64encode(content).decode(), later_mode]
            for path, (mode, content, later_mode) in self.files.items()
        }
        return json.dumps({"commit": self.commit, "files": files, "hidden": self.hidden})

    @classmethod
    def load(cls, file: Path) -> Job[Baseline]:
        stored, files = json.loads(file.read_bytes()), {}
        for path, (mode, content, later_mode) in stored["files"].items():
            files[path] = Former(mode, None if content is None else base64.b64decode(content), later_mode)
            yield
        return cls(stored["commit"], files, stored["hidden"])


class _Tracked(NamedTuple):
    mode: int
    later_mode: int
    blob: str | None


def baseline_of(view: View, base: str) -> Job[Baseline]:
    """Changes count whether they are committed or not. Raises `Refusal` or `OSError`."""
    with tempfile.TemporaryDirectory() as folder:
        git = yield from stand_in_for(view.root, Path(folder))
        commit = yield from merge_base(git, base)
        changed = _changes_in((yield from git.run(*_DIFF.split(), commit, "--")))
        untracked = _names_in((yield from git.run("ls-files", "-z", "--others", "--exclude-standard")))
        in_sight = []
        for path in dict.fromkeys([*changed, *untracked]):
            if not path.endswith("/") and not view.rules.hides_path(path):  # With a slash: another repository.
                in_sight.append(path)
            yield
        tracked = {path: changed[path] for path in in_sight if path in changed}
        contents = yield from _contents(git, [each.blob for each in tracked.values() if each.blob])
    files = dict.fromkeys(in_sight, Former())
    for path, (mode, later_mode, blob) in tracked.items():
        files[path] = Former(mode, contents.get(blob) if blob else b"", later_mode)
    return Baseline(commit, files, len(changed) - len(tracked))


def _names_in(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def _changes_in(raw_diff: bytes) -> dict[str, _Tracked]:
    fields, changes = _names_in(raw_diff), {}
    for about, path in zip(fields[::2], fields[1::2], strict=True):
        before, after, blob, *_ = about.removeprefix(":").split()
        mode = int(before, 8)
        changes[path] = _Tracked(mode, int(after, 8), None if mode in (0, SUBMODULE_MODE) else blob)
    return changes


def _contents(git: Git, blobs: Collection[str]) -> Job[dict[str, bytes]]:
    """Of those that are small enough."""
    sizes, room = {}, MAX_SIDE_BYTES
    for line in (yield from _cat(git, "--batch-check", blobs)).decode().splitlines():
        blob, *_, size = line.split()
        if size == "missing":
            fix = "Clone it without --filter, or run `git diff` against the base once, which fetches them."
            raise Refusal("workspace/no_base", f"base: this is a partial clone, which lacks the base's files. {fix}")
        if int(size) <= min(room, MAX_FILE_BYTES):
            sizes[blob] = int(size)
            room -= int(size)
    output, contents = io.BytesIO((yield from _cat(git, "--batch", sizes))), {}
    for blob, length in sizes.items():
        output.readline()
        contents[blob] = output.read(length)
        output.readline()
    return contents


def _cat(git: Git, option: str, blobs: Collection[str]) -> Job[bytes]:
    with tempfile.TemporaryFile() as names:
        names.writelines(f"{blob}\n".encode() for blob in blobs)
        names.seek(0)
        return (yield from git.run("cat-file", option, stdin=names))
