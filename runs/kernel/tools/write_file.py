"""The tool `write_file`."""

import json
import os
from functools import partial

from pydantic import model_validator

from runs.kernel.errors import CallFailed
from runs.kernel.text import Json, cut
from runs.kernel.tools.base import Context
from runs.kernel.tools.builtin import Arguments, PathText
from runs.kernel.tools.saving import Before, FileText, Saving, saving_tool
from runs.kernel.workspace import OpenWorkspace


class WriteArguments(Arguments):
    path: PathText
    content: FileText

    @model_validator(mode="before")
    @classmethod
    def _json_as_text(cls, args: Json) -> Json:
        """Models, and servers that parse their calls, send a JSON file's content as the value itself."""
        content = args.get("content")
        # For another kind of file, a list is more likely its lines than its JSON.
        is_json = isinstance(content, dict) or (isinstance(content, list) and str(args.get("path")).endswith(".json"))
        if not is_json:
            return args
        try:
            return args | {"content": json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"}
        except TypeError, ValueError, RecursionError:
            raise ValueError("content must be text, or a value that JSON can hold") from None


def _write(workspace: OpenWorkspace, context: Context, args: Json) -> Saving:
    path = args["path"]
    if os.path.basename(path) in ("", ".", ".."):
        raise CallFailed(f"{cut(path, 300)!r} names a folder. Give a file's path; its folders are made as needed.")
    return Saving(workspace, context.keyring, path, partial(_replace, args["content"]), may_create=True)


def _replace(content: str, before: Before) -> tuple[str, str]:
    if before.content:
        content = _with_last_ending_of(before.rewrite.seen, content.removeprefix("\ufeff"))
    return before.rewrite.whole(content), f"{'Replaced' if before.exists else 'Created'} {before.path}"


def _with_last_ending_of(old: str, new: str) -> str:
    """`read_file` does not show whether the last line has an ending. It stays, unless that is the only change."""
    old_body, new_body = old.removesuffix("\n"), new.removesuffix("\n")
    last_line = old_body.rpartition("\n")[2]
    if old_body == new_body or not last_line or last_line != new_body.rpartition("\n")[2]:
        return new
    return new_body + old.removeprefix(old_body)


WRITE_FILE = saving_tool(
    "write_file",
    "Create a file, or replace all of its content. Leave out line numbers.",
    WriteArguments,
    _write,
)
