"""What `write_file` and `edit_file` share: one atomic change to one file, within the workspace's size limit."""

import errno
import os
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from pydantic import AfterValidator

from runs.kernel.documents.keyring import Keyring
from runs.kernel.errors import CallFailed
from runs.kernel.text import Json, cut
from runs.kernel.tools.base import Context, Output, Tool
from runs.kernel.tools.builtin import STRING, Arguments, built_in
from runs.kernel.tools.diff import unified_diff
from runs.kernel.tools.rewrite import Rewrite, refusal
from runs.kernel.workspace import OpenWorkspace
from runs.kernel.workspace.copies import Copy
from runs.kernel.workspace.disk import MAX_FILES, Size, limit_text
from runs.kernel.workspace.encoding import Encoding, is_binary
from runs.kernel.workspace.hidden import holds_private_key
from runs.kernel.workspace.jobs import Job
from runs.kernel.workspace.view import Entry, Missing, meant, shown

MAX_TEXT_BYTES = 20_000_000  # Of a file that is changed rather than replaced, since it is held in memory.


def _encodable(text: str) -> str:
    text.encode()  # JSON can carry half of a surrogate pair.
    return text


FileText = Annotated[str, AfterValidator(_encodable)]


@dataclass
class Before:
    """The file that is about to change."""

    path: str  # As it is shown.
    rewrite: Rewrite
    exists: bool = False
    is_text: bool = True  # If not, or if it is too large, `rewrite` starts from nothing.
    content: bytes = b""
    size: int = 0
    mode: int = 0o644


Change = Callable[[Before], tuple[str, str]]  # Gives the file's new text, and what to tell the caller.


class _Planned(NamedTuple):
    report: str
    diff: str = ""
    content: bytes | None = None  # None when the file stays as it is.
    mode: int = 0
    growth: Size = Size(0, 0)


@dataclass
class Saving:
    workspace: OpenWorkspace
    keyring: Keyring
    path: str
    change: Change
    may_create: bool

    async def preview(self) -> str:
        """The diff that `save` would make. Raises what it would raise."""
        return (await self._planned()).diff

    async def save(self) -> Output:
        workspace = self.workspace
        with workspace.writing() as copy:
            async with workspace.saving:
                planned = await self._planned()
                if planned.content is not None:
                    await workspace.in_turns(_put(copy, meant(self.path), planned.content, planned.mode))
                if now := workspace.size:  # A command may have changed it meanwhile.
                    workspace.size = Size(now.bytes + planned.growth.bytes, now.files + planned.growth.files)
        return Output(planned.report, detail={"diff": planned.diff})

    async def _planned(self) -> _Planned:
        size = await self.workspace.measured(self.workspace.writable_copy())
        try:
            return await self.workspace.in_turns(self._plan(size))
        except Missing:
            if not self.may_create:
                raise
            reason = "it is outside the workspace, or hidden (.git, credentials, what git ignores)"
            raise CallFailed(f"{cut(self.path, 300)} cannot be written: {reason}. Use another relative path.") from None

    def _plan(self, size: Size) -> Job[_Planned]:
        with self.workspace.view.find(meant(self.path), to_write=self.may_create) as entry:
            before = _before(entry, self.keyring)
        yield
        text, report = self.change(before)
        content = Encoding(before.content).encode(text)
        if before.exists and before.is_text and content == before.content:
            return _Planned(f"{before.path} already had this content.")
        if holds_private_key(content):
            raise refusal("a file that holds a private key is out of every tool's sight.")
        growth = Size(len(content) - before.size, 0 if before.exists else 1)
        max_bytes = self.workspace.source.max_bytes
        if growth.bytes > max(0, max_bytes - size.bytes) or growth.files > max(0, MAX_FILES - size.files):
            raise refusal(f"the workspace would be over its limit of {limit_text(max_bytes)}.")
        yield
        return _Planned(f"{report} ({len(content):,} bytes).", _diff(before, text), content, before.mode, growth)


def saving_tool(
    name: str,
    description: str,
    arguments: type[Arguments],
    saving: Callable[[OpenWorkspace, Context, Json], Saving],
) -> Tool:
    """A write tool whose arguments are all text."""
    return built_in(
        name,
        description,
        "write",
        arguments,
        dict.fromkeys(arguments.model_fields, STRING),
        lambda *call: saving(*call).save(),
        lambda *call: saving(*call).preview(),
    )


def _before(entry: Entry, keyring: Keyring) -> Before:
    path = shown(entry.path)
    if entry.kind is None:
        return Before(path, Rewrite("", keyring))
    with entry.open() as file:
        size, mode = file.status.st_size, file.status.st_mode & 0o777
        is_text = size <= MAX_TEXT_BYTES and not is_binary(file.head)
        content = b"".join(file.chunks()) if is_text else b""
    try:
        return Before(path, Rewrite(Encoding(content).decode(content), keyring), True, is_text, content, size, mode)
    except UnicodeDecodeError as error:
        raise OSError(errno.EINVAL, f"it is damaged {error.encoding} text, and was not changed") from None


def _put(copy: Copy, path: str, content: bytes, mode: int) -> Job[None]:
    yield
    draft = copy.folder / f"draft-{uuid.uuid4().hex}"  # Beside the files, where no tool sees it half written.
    try:
        draft.write_bytes(content)
        draft.chmod(mode)
        copy.view.make_folders(path)
        with copy.view.find(path, to_write=True) as entry:
            os.replace(draft, os.path.basename(entry.name), dst_dir_fd=entry.fd)
    finally:
        draft.unlink(missing_ok=True)


def _diff(before: Before, text: str) -> str:
    if not before.is_text:
        return f"[{before.path} was binary or too large to compare. The change is in the session's patch.]\n"
    return unified_diff(before.path, before.rewrite.seen if before.exists else None, before.rewrite.as_seen(text))
