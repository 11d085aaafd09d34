"""The first pass of a search: which files may hold a match.

Most hold none, so each costs three system calls and no more. Their text is matched in batches, on another thread,
while the next files are read. Nothing that is read here is shown: a file that passes is opened again through the view.
"""

import os
import string
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import accumulate
from typing import Any

from runs.kernel.workspace.encoding import decoded, in_utf8, is_binary
from runs.kernel.workspace.pages import text_chunks
from runs.kernel.workspace.view import HEAD_BYTES, READ_FLAGS, Entry, File

_BATCH_BYTES = 500_000
_OVERLAP = 8192  # Between the pieces of a line that is too long to hold.
_WORD_BYTES = (string.ascii_letters + string.digits + "_-.+/=").encode()
_matchers = ThreadPoolExecutor(2, "search")


def blocks_of(file: File) -> Iterator[bytes]:
    """Whole lines, several at a time, each ending in LF. Raises `OSError` for a file that is not text."""
    rest = b""
    for chunk in text_chunks(file):
        text = rest + chunk
        end = text.rfind(b"\n") + 1
        rest = text[end:]
        if end:
            yield _as_shown(text[:end])
        elif len(rest) > HEAD_BYTES:
            # Cut between words where there is a gap nearby, since half of a secret would not be masked.
            piece, overlap = rest.rstrip(_WORD_BYTES), rest[-_OVERLAP:].lstrip(_WORD_BYTES)
            yield _as_shown(piece if len(rest) - len(piece) < _OVERLAP / 4 else rest)
            rest = overlap if len(overlap) > _OVERLAP * 3 / 4 else rest[-_OVERLAP:]
    if rest:
        yield _as_shown(rest)


def sift(entries: Iterable[Entry | None], regex: Any) -> Iterator[str | None]:
    """Paths in the order given, with None, here as in `entries`, wherever the caller may pause."""
    earlier, last = _Batch(regex), None
    for batch in _batches(entries, regex):
        if batch:
            batch.start()
            for path in earlier.matching():
                if path != last:  # A long file is in several batches.
                    yield (last := path)
            earlier = batch
        yield None
    yield from (path for path in earlier.matching() if path != last)


class _Batch:
    def __init__(self, regex: Any) -> None:
        self._regex = regex
        self.paths: list[str] = []
        self.texts: list[bytes] = []
        self._matched: Future[list[str]] | None = None

    def start(self) -> None:
        self._matched = _matchers.submit(self._match)

    def matching(self) -> list[str]:
        if self._matched is None or self._matched.cancel():  # Rather than wait behind other searches.
            return self._match()
        return self._matched.result()

    def _match(self) -> list[str]:
        text = b"\n".join(self.texts)
        ends = list(accumulate(len(each) + 1 for each in self.texts))
        self.texts.clear()
        paths, position = [], 0
        while position < len(text) and (match := self._regex.search(text, position)):
            index = bisect_right(ends, match.start())
            paths.append(self.paths[index])
            position = ends[index]
        return list(dict.fromkeys(paths))


def _batches(entries: Iterable[Entry | None], regex: Any) -> Iterator[_Batch | None]:
    batch, size = _Batch(regex), 0
    for entry in entries:
        if entry is None:
            yield None
            continue
        for text in _texts_of(entry):
            batch.paths.append(entry.path)
            batch.texts.append(text)
            size += len(text)
            if size >= _BATCH_BYTES:
                yield batch
                batch, size = _Batch(regex), 0
        yield None
    yield batch


def _texts_of(entry: Entry) -> Iterable[bytes]:
    try:
        fd = os.open(entry.name, READ_FLAGS, dir_fd=entry.fd)
        try:
            head = os.read(fd, HEAD_BYTES)
        finally:
            os.close(fd)
    except OSError:  # Unreadable, or gone.
        return ()
    if is_binary(head):
        return ()
    if len(head) < HEAD_BYTES:
        return (_as_shown(in_utf8(head)),)
    return _blocks_in(entry)


def _blocks_in(entry: Entry) -> Iterator[bytes]:
    with suppress(OSError), entry.open() as file:
        yield from blocks_of(file)


def _as_shown(text: bytes) -> bytes:
    """Lines end in LF, and a byte of another encoding is a character, which a pattern's dot can match."""
    if not text.isascii():
        try:
            text.decode()
        except UnicodeDecodeError:
            return decoded(text).encode()
    return text.replace(b"\r\n", b"\n") if b"\r" in text else text  # Looking for one byte is far quicker.
