"""The tool `list_files`."""

from pydantic import Field

from runs.kernel.text import Json, byte_size
from runs.kernel.tools.base import Context, Output
from runs.kernel.tools.builtin import INTEGER, STRING, Arguments, PathText, built_in
from runs.kernel.workspace import OpenWorkspace
from runs.kernel.workspace.jobs import Job
from runs.kernel.workspace.listing import breadth_first
from runs.kernel.workspace.pages import PAGE_BYTES
from runs.kernel.workspace.scope import scope_of
from runs.kernel.workspace.view import View, meant, shown

_ANY_DEPTH = 100
_MORE = "[There are more, and the deepest were left out. List one folder, or use search.]"


class ListArguments(Arguments):
    path: PathText = "."
    depth: int = Field(2, ge=0)


async def _list(workspace: OpenWorkspace, _: Context, args: Json) -> Output:
    return Output(await workspace.in_turns(_lines(workspace.view, meant(args["path"]), args["depth"])))


def _lines(view: View, path: str, depth: int) -> Job[str]:
    top, note, takes = yield from scope_of(view, path)
    lines: list[str] = []
    room = PAGE_BYTES - len(_MORE)
    for found in breadth_first(view, top, _ANY_DEPTH if takes else depth):
        yield
        if takes and not takes(found):
            continue
        line = shown(found)
        room -= byte_size(line) + 1
        if room < 0:
            return note + "\n".join([*sorted(lines), _MORE])
        lines.append(line)
    return note + ("\n".join(sorted(lines)) or ("[No file matches.]" if takes else "[The folder is empty.]"))


LIST_FILES = built_in(
    "list_files",
    "List the files under a folder. Folders end in /.",
    "read",
    ListArguments,
    {"path": STRING | {"default": "."}, "depth": INTEGER | {"default": 2}},
    _list,
)
