"""The tool `read_file`."""

from typing import Self

from pydantic import Field, field_validator, model_validator

from runs.kernel.text import Json
from runs.kernel.tools.base import Context, Output
from runs.kernel.tools.builtin import INTEGER, STRING, Arguments, PathText, built_in
from runs.kernel.workspace import OpenWorkspace
from runs.kernel.workspace.hidden import HEAD_BYTES
from runs.kernel.workspace.jobs import Job, finish
from runs.kernel.workspace.pages import Mask, page
from runs.kernel.workspace.view import View, meant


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
    path, start, end = meant(args["path"]), args["start"] or 1, args["end"]
    with workspace.view.find(path) as entry, entry.open() as file:
        if start == 1 or len(file.head) < HEAD_BYTES:  # It is in hand already, and a thread would cost more.
            return Output(finish(page(file, start, end, context.keyring.mask)))
    return Output(await workspace.in_turns(_far_page(workspace.view, path, start, end, context.keyring.mask)))


def _far_page(view: View, path: str, start: int, end: int | None, mask: Mask) -> Job[str]:
    with view.find(path) as entry, entry.open() as file:
        return (yield from page(file, start, end, mask))


READ_FILE = built_in(
    "read_file",
    "Read a text file, with line numbers. start and end are optional line numbers.",
    "read",
    ReadArguments,
    {"path": STRING, "start": INTEGER, "end": INTEGER},
    _read,
)
