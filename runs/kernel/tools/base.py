"""What the gate needs of a tool."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from runs.kernel.documents.keyring import Keyring
from runs.kernel.messages import ToolSchema
from runs.kernel.text import Json
from runs.kernel.workspace import OpenWorkspace

Effect = Literal["read", "write"]


class Output(NamedTuple):
    text: str  # What the caller gets.
    ok: bool = True
    detail: Json | None = None  # More fields for the `tool_result` event alone, such as a diff.


class Context(NamedTuple):
    workspace: OpenWorkspace | None
    max_bytes: int  # The most output that the call may hold in memory.
    hold: Callable[[int], None]  # Reports bytes held, on the event loop. Past `max_bytes` it raises `CallFailed`.
    call: int  # The call's number in its run, by which events refer to it.
    keyring: Keyring


@dataclass(frozen=True, eq=False)
class Tool(ToolSchema):
    effect: Effect
    parse: Callable[[Json], Json]  # Checks arguments and fills in defaults, or raises `UnusableCall`.
    run: Callable[[Context, Json], Awaitable[Output]]  # May raise `CallFailed`. Cancelling it ends its work.
    is_program: bool = False  # It only makes other calls, so it holds no slot, and may be run again on their record.
    # The diff that a call would make. It changes nothing, and raises `CallFailed` if the call would fail.
    preview: Callable[[Context, Json], Awaitable[str]] | None = None
