"""The tool `execute`. A command that runs to its end is a successful call, whatever its exit code."""

import os
import signal
from typing import Annotated

from pydantic import AfterValidator, Field, field_validator

from runs.kernel.documents.keyring import MASK
from runs.kernel.errors import CallFailed
from runs.kernel.text import Json, suggestion
from runs.kernel.tools.base import Context, Output
from runs.kernel.tools.bubblewrap import search_path
from runs.kernel.tools.builtin import STRING, Arguments, built_in, without_nul
from runs.kernel.tools.command import Command, Overrun
from runs.kernel.tools.terminal import without_terminal_codes
from runs.kernel.workspace import OpenWorkspace, WorkspaceSource
from runs.kernel.workspace.jobs import Job
from runs.kernel.workspace.pages import Mask

_HEAD_BYTES, _TAIL_BYTES = 5000, 10_000  # Test runners put their verdict last.
_LAUNCHER = "nice: "  # How the last of the sandbox's wrappers starts its own errors.
_NOT_STARTED = (
    "The program could not be started. argv[0] is the program alone, and each argument is an item of its own. "
    "There is no shell, and only the system's programs and the administrator's folders are here."
)


class ExecuteArguments(Arguments):
    argv: list[Annotated[str, Field(max_length=100_000), AfterValidator(without_nul)]] = Field(min_length=1)
    timeout: float = Field(30.0, gt=0)

    @field_validator("argv", mode="before")
    @classmethod
    def _a_list(cls, argv: object) -> object:
        if not isinstance(argv, list):
            raise ValueError('must be a list of strings, such as ["python3", "-m", "pytest"]')
        return argv


async def _execute(workspace: OpenWorkspace, context: Context, args: Json) -> Output:
    if mask := MASK.search(" ".join(args["argv"])):  # The command could store it in place of the secret.
        raise CallFailed(f"Nothing was run: {mask[0]} is a mask that stands for a secret, and no command can use it.")
    with workspace.writing() as copy:
        command = Command(copy, workspace.source, await workspace.measured(copy), context.hold)
        code = size = None
        try:
            code = await command.run(args["argv"], args["timeout"], await workspace.covered())
            size = await command.check_disk()
        except Overrun as overrun:
            verdict = "The command was stopped:" if code is None else f"Exit code {code}, but"
            output = await workspace.in_turns(_shortened(command.output, context.keyring.mask))
            return Output(f"{verdict} {overrun}.\n{output}", ok=False, detail={"exit_code": code})
        finally:
            workspace.size = size
    output, detail = await workspace.in_turns(_shortened(command.output, context.keyring.mask)), {"exit_code": code}
    if code in (126, 127) and output.startswith(_LAUNCHER):
        cause = output.removeprefix(_LAUNCHER).strip() + _similar_program(args["argv"][0], workspace.source)
        return Output(f"Exit code {code}.\n{cause}\n{_NOT_STARTED}", ok=False, detail=detail)
    return Output(f"Exit code {code}{_signal_behind(code)}.\n{output}", detail=detail)


def _similar_program(program: str, source: WorkspaceSource) -> str:
    folders = filter(os.path.isdir, search_path(source).split(":"))
    return suggestion(program, (name for folder in folders for name in os.listdir(folder) if name[:3] == program[:3]))


def _signal_behind(code: int) -> str:
    return f" ({signal.strsignal(code - 128)})" if 128 < code < 160 else ""


def _shortened(output: bytearray, mask: Mask) -> Job[str]:
    """Codes go first, since they can split a secret. The cut comes last, since it can too."""
    text = without_terminal_codes(output.decode(errors="replace"))
    yield
    content = mask(text).encode()
    if (left_out := len(content) - _HEAD_BYTES - _TAIL_BYTES) > 0:
        content = content[:_HEAD_BYTES] + f"\n[{left_out:,} bytes left out.]\n".encode() + content[-_TAIL_BYTES:]
    return content.decode(errors="ignore") or "[No output.]"


EXECUTE = built_in(
    "execute",
    "Run a program in the workspace, with no shell and no network. timeout is in seconds.",
    "write",
    ExecuteArguments,
    {"argv": {"type": "array", "items": STRING}, "timeout": {"type": "number", "default": 30}},
    _execute,
)
