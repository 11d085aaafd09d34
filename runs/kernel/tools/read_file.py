"""The tool `read_file`."""

from collections.abc import Callable
from functools import partial
from typing import Self

from pydantic import Field, field_validator, model_validator

from runs.kernel.text import Json
from runs.kernel.tools.base import Context, Output
from runs.kernel.tools.builtin import INTEGER, STRING, Arguments, PathText, built_in
from runs.kernel.workspace import OpenWorkspace
from runs.kernel.workspace.guess import guess
from runs.kernel.workspace.jobs import Job, finish
from runs.kernel.workspace.pages import page
from runs.kernel.workspace.view import HEAD_BYTES, File, Missing, View, meant


class ReadArguments(Arguments):
    path: PathText
    start: int | None = Field(None, ge=0, le=10**15)
    end: int | None = Field(None, ge=-1, le=10**15)

    @field_validator("start")
    @classmethod
    def _from_the_top(cls, start: int) -> int | None:
        """One spelling, so that the loop detector sees equal calls as equal."""
        return start if start > 1 else None

    @field_validator("end")
    @classmethod
    def _to_the_end(cls, end: int) -> int | None:
        return end if end > 0 else None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.start and self.end and self.end < self.start:
            raise ValueError("end is a line number, and must not be less than start")
        return self


async def _read(workspace: OpenWorkspace, context: Context, args: Json) -> Output:
    view, path = workspace.view, meant(args["path"])
    read = partial(page, start=args["start"] or 1, end=args["end"], mask=context.keyring.mask)
    note = ""
    try:
        with view.find(path) as entry, entry.open() as file:
            if len(file.head) < HEAD_BYTES:  # It is in hand already, and a thread would cost more.
                return Output(finish(read(file)))
    except Missing:
        path, note = await workspace.in_turns(guess(view, path, may_be_folder=False))
    return Output(note + await workspace.in_turns(_opened(view, path, read)))


def _opened(view: View, path: str, read: Callable[[File], Job[str]]) -> Job[str]:
    with view.find(path) as entry, entry.open() as file:
        return (yield from read(file))


READ_FILE = built_in(
    "read_file",
    "Read a text file, with line numbers. start and end are optional line numbers.",
    "read",
    ReadArguments,
    {"path": STRING, "start": INTEGER, "end": INTEGER},
    _read,
)
