"""The tool `read_diff`."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress

from pydantic import Field, field_validator

from runs.kernel.errors import CallFailed, Refusal
from runs.kernel.text import Json, byte_size, cut, suggestion
from runs.kernel.tools.base import Context, Output
from runs.kernel.tools.builtin import INTEGER, STRING, Arguments, PathText, built_in
from runs.kernel.workspace import OpenWorkspace
from runs.kernel.workspace.comparison import Diff, FileDiff
from runs.kernel.workspace.guess import Guess, guess
from runs.kernel.workspace.jobs import Job
from runs.kernel.workspace.pages import PAGE_BYTES
from runs.kernel.workspace.view import MOUNT_POINT, Missing, View, meant, shown

_TEXT_BYTES = PAGE_BYTES - 200  # The rest is for the note on how to go on.
_LINE_BYTES = 2000
_LIST_BYTES = 4000


class DiffArguments(Arguments):
    path: PathText = "."
    page: int | None = Field(None, ge=0, le=10**9)

    @field_validator("page")
    @classmethod
    def _from_the_top(cls, page: int) -> int | None:
        """One spelling, so that the loop detector sees equal calls as equal."""
        return page if page > 1 else None


async def _read_diff(workspace: OpenWorkspace, context: Context, args: Json) -> Output:
    try:
        diff = await workspace.diff(context.keyring.mask)
    except Refusal as refusal:
        raise CallFailed(refusal.message) from None
    path = posixpath.normpath(meant(args["path"]).removeprefix(MOUNT_POINT).lstrip("/"))
    note = ""
    files = _files_in(diff, path)
    if not files and path != ".":
        path, note = await workspace.in_turns(_real_path(workspace.view, path, diff))
        files = _files_in(diff, path)
    pages = await workspace.in_turns(_pages(note + _opening(diff, files, path), files))
    number = args["page"] or 1
    if number > len(pages):
        raise CallFailed(f"page is {number}, but these changes end on page {len(pages)}.")
    if number == len(pages):
        return Output(pages[-1])
    go_on = f"[Page {number} of {len(pages)}. To go on, call read_diff with the same path and page={number + 1}.]"
    return Output(f"{pages[number - 1]}\n{go_on}")


def _files_in(diff: Diff, path: str) -> list[FileDiff]:
    return [file for file in diff.files if path == "." or f"{file.path}/".startswith(f"{path}/")]


def _real_path(view: View, path: str, diff: Diff) -> Job[Guess]:
    """A misspelt path must not pass for one that has no changes."""
    with suppress(Missing), view.find(path):
        return Guess(path)
    try:
        return (yield from guess(view, path, may_be_folder=True))
    except Missing:
        nearest = suggestion(path, (shown(file.path) for file in diff.files[:1000]))
        raise CallFailed(f"There is no {cut(shown(path), 300)}{nearest}. Leave out path for all changes.") from None


def _opening(diff: Diff, files: list[FileDiff], path: str) -> str:
    where = "" if path == "." else f" in {cut(shown(path), 300)}"
    lines = [f"[Files changed{where} since {diff.commit[:12]}: {len(files)}.]"]
    if diff.hidden and path == ".":
        lines.append(f"[Changed files that are hidden from tools, and are not shown: {diff.hidden}.]")
    if len(files) > 1:
        listing = "".join(f"- {shown(file.path)} ({file.status})\n" for file in files)
        if byte_size(listing) > _LIST_BYTES:
            listing = cut(listing, _LIST_BYTES).rpartition("\n")[0] + "\n- and more"
        lines.append(listing.rstrip("\n"))
    return "\n".join(lines)


def _pages(opening: str, files: list[FileDiff]) -> Job[list[str]]:
    """A page that starts within a file names that file again."""
    pages, room = [[opening]], _TEXT_BYTES - byte_size(opening)
    for file in files:
        heading = f"## {shown(file.path)} ({file.status})"
        for place, line in enumerate(_lines_of(file)):
            text = line if place else f"{heading}\n{line}"
            if byte_size(text) >= room:
                pages.append([])
                text, room = f"{heading}\n{line}", _TEXT_BYTES
            pages[-1].append(text)
            room -= byte_size(text) + 1
        yield
    return ["\n".join(page) for page in pages]


def _lines_of(file: FileDiff) -> Iterator[str]:
    if file.remarks or not file.lines:
        yield f"[{' '.join(file.remarks) or 'It is empty.'}]"
    for line in file.lines:
        yield line if byte_size(line) <= _LINE_BYTES else f"{cut(line, _LINE_BYTES)} [The line was cut.]"


READ_DIFF = built_in(
    "read_diff",
    "Read the changes under review, as a diff. Each line has its number in the file as it is now; + marks an added "
    "line, and - a removed one. path is an optional file or folder.",
    "read",
    DiffArguments,
    {"path": STRING | {"default": "."}, "page": INTEGER},
    _read_diff,
)
