"""The tool `write_file`."""

import os
import uuid
from codecs import BOM_UTF8
from typing import Annotated, NamedTuple

from pydantic import AfterValidator

from runs.kernel.errors import CallFailed
from runs.kernel.text import Json, cut
from runs.kernel.tools.base import Context, Output
from runs.kernel.tools.builtin import STRING, Arguments, PathText, built_in
from runs.kernel.tools.diff import unified_diff
from runs.kernel.workspace import OpenWorkspace
from runs.kernel.workspace.copies import Copy
from runs.kernel.workspace.disk import MAX_FILES, Size, limit_text
from runs.kernel.workspace.hidden import holds_private_key
from runs.kernel.workspace.jobs import Job, in_turns
from runs.kernel.workspace.pages import is_binary
from runs.kernel.workspace.view import Entry, Missing, meant, shown

_COMPARED_BYTES = 1_000_000


def _encodable(text: str) -> str:
    text.encode()  # JSON can carry half of a surrogate pair.
    return text


class WriteArguments(Arguments):
    path: PathText
    content: Annotated[str, AfterValidator(_encodable)]


class _Before(NamedTuple):
    content: bytes  # Its first `_COMPARED_BYTES`.
    size: int
    mode: int


async def _write(workspace: OpenWorkspace, _: Context, args: Json) -> Output:
    path, content = args["path"], args["content"].encode()
    if os.path.basename(path) in ("", ".", ".."):
        raise CallFailed(f"{cut(path, 300)!r} names a folder. Give a file's path; its folders are made as needed.")
    if holds_private_key(content):
        raise CallFailed("Nothing was written: a file that holds a private key is out of every tool's sight.")
    with workspace.writing() as copy:
        size, max_bytes = await workspace.measured(copy), workspace.source.max_bytes
        try:
            output, growth = await in_turns(_replace(copy, meant(path), content, size, max_bytes))
        except Missing:
            reason = "it is outside the workspace, or hidden (.git, .env*, private keys, what .gitignore names)"
            raise CallFailed(f"{cut(path, 300)} cannot be written: {reason}. Use another relative path.") from None
        if now := workspace.size:  # Other calls may have changed it meanwhile.
            workspace.size = Size(now.bytes + growth.bytes, now.files + growth.files)
    return output


def _replace(copy: Copy, path: str, content: bytes, size: Size, max_bytes: int) -> Job[tuple[Output, Size]]:
    yield
    with copy.view.find(path, to_write=True) as entry:
        before = _before(entry)
        content = _in_the_style_of(before.content, content) if before else content
        growth = Size(len(content) - before.size, 0) if before else Size(len(content), 1)
        if growth.bytes > max(0, max_bytes - size.bytes) or growth.files > max(0, MAX_FILES - size.files):
            raise CallFailed(f"Nothing was written: the workspace would be over its limit of {limit_text(max_bytes)}.")
        output = _report(shown(entry.path), before, content)
        _put(copy, entry, content, before.mode if before else 0o644)
    return output, growth


def _before(entry: Entry) -> _Before | None:
    if entry.kind is None:
        return None
    with entry.open() as file:
        return _Before(file.read(0, _COMPARED_BYTES), file.status.st_size, file.status.st_mode & 0o777)


def _in_the_style_of(old: bytes, new: bytes) -> bytes:
    """`read_file` shows neither CRLF nor a BOM, so a model cannot know to keep them."""
    if b"\r" not in new and 0 < old.count(b"\n") == old.count(b"\r\n"):
        new = new.replace(b"\n", b"\r\n")
    return BOM_UTF8 + new.removeprefix(BOM_UTF8) if old.startswith(BOM_UTF8) else new


def _put(copy: Copy, entry: Entry, content: bytes, mode: int) -> None:
    draft = copy.folder / f"draft-{uuid.uuid4().hex}"  # Beside the files, where no tool sees it half written.
    try:
        draft.write_bytes(content)
        draft.chmod(mode)
        os.replace(draft, entry.name, dst_dir_fd=entry.fd)
    finally:
        draft.unlink(missing_ok=True)


def _report(path: str, before: _Before | None, content: bytes) -> Output:
    if before and (before.size > _COMPARED_BYTES or is_binary(before.content)):
        diff = f"[{path} was binary or too large to compare. The change is in the session's patch.]\n"
    else:
        old = before.content.decode(errors="replace") if before else None
        diff = unified_diff(path, old, content.decode())
    text = f"{'Replaced' if before else 'Created'} {path} ({len(content):,} bytes)."
    return Output(f"{path} already had this content." if before and not diff else text, detail={"diff": diff})


WRITE_FILE = built_in(
    "write_file",
    "Create a file, or replace all of its content. Leave out line numbers.",
    "write",
    WriteArguments,
    {"path": STRING, "content": STRING},
    _write,
)
