"""A person's look at a workspace: what the session's tools would see."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

from runs.kernel.documents.keyring import Keyring
from runs.kernel.errors import Refusal
from runs.kernel.text import clean, cut
from runs.kernel.workspace.clones import cloned
from runs.kernel.workspace.copies import Copy, has_copy
from runs.kernel.workspace.encoding import decoded
from runs.kernel.workspace.listing import names_in
from runs.kernel.workspace.opened import source_view
from runs.kernel.workspace.pages import MASK_MARGIN, Mask, first_bytes, text_chunks
from runs.kernel.workspace.source import WorkspaceSource
from runs.kernel.workspace.view import Missing, View, meant, shown

MAX_ITEMS = 1000
PREVIEW_BYTES = 64_000
_MASK_TOKENS = Keyring({}).mask


@dataclass(frozen=True)
class Item:
    name: str
    path: str  # To pass back to `browse` or `preview`.
    is_folder: bool


def browse(source: WorkspaceSource, path: str = "") -> list[Item]:
    """One folder's first `MAX_ITEMS` entries, folders first. Raises `Refusal`."""
    with _looking_at(source, path) as view:
        paths = [shown(each) for each in islice(names_in(view, meant(path)), MAX_ITEMS)]
    items = [Item(os.path.basename(each.rstrip("/")), each.rstrip("/"), each.endswith("/")) for each in paths]
    return sorted(items, key=lambda item: (not item.is_folder, item.name.lower()))


def preview(source: WorkspaceSource, path: str, mask: Mask = _MASK_TOKENS) -> str:
    """The start of a text file. Raises `Refusal`."""
    with _looking_at(source, path) as view, view.find(meant(path)) as entry, entry.open() as file:
        content = first_bytes(text_chunks(file), PREVIEW_BYTES + MASK_MARGIN)
    text = mask(decoded(content))
    if len(content) <= PREVIEW_BYTES:
        return text
    return f"{cut(text, PREVIEW_BYTES)}\n[The first {PREVIEW_BYTES:,} of {file.status.st_size:,} bytes.]"


@contextmanager
def _looking_at(source: WorkspaceSource, path: str) -> Iterator[View]:
    try:
        if source.session_id and has_copy(source.home, source.session_id):
            yield Copy(source.home, source.session_id).view
        else:
            clone = asyncio.run(cloned(source.location, source.home, source.max_bytes)) if source.git else None
            yield source_view(source, clone)
    except OSError as error:
        code, status = ("workspace/no_such_file", 404) if isinstance(error, Missing) else ("workspace/unreadable", 422)
        raise Refusal(code, f"{clean(path[:300]) or '.'}: {error.strerror}.", status) from None
