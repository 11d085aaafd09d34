"""The first pass of a search: which files may hold a match.

Most hold none, so each costs three system calls and no more. Their text is matched in batches, on another thread,
while the next files are read. Nothing that is read here is shown: a file that passes is opened again through the view.
"""

import os
import re
import string
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import accumulate
from typing import Any

from runs.kernel.workspace.encoding import decoded, in_utf8, is_binary
from runs.kernel.workspace.pages import text_chunks
from runs.kernel.workspace.scope import Takes
from runs.kernel.workspace.view import HEAD_BYTES, READ_FLAGS, Entry, File

_BATCH_BYTES = 500_000
_MOST_UNMATCHED = 6  # Batches that wait for the matcher, and so hold their text.
_MOST_UNREPORTED = 18  # Batches, matched or not, that wait behind the oldest.
_BETWEEN_PAUSES = 16
_NUL, _CR = b"\0\r"  # Looking for one byte is far quicker than looking for a string.
_OVERLAP = 8192  # Between the pieces of a line that is too long to hold.
_WORD_BYTES = (string.ascii_letters + string.digits + "_-.+/=").encode()
_BEYOND_ASCII = re.compile(rb"[.\x80-\xff]|\[:?\^|\\[BCDPSWpx0-7]")
_matcher = ThreadPoolExecutor(1, "search")  # A second would take the reader's core.
type Tidy = Callable[[bytes], bytes]


def _with_plain_endings(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n") if _CR in text else text


def _as_shown(text: bytes) -> bytes:
    """Lines end in LF, and a byte of another encoding is a character, which a pattern's dot can match."""
    if not text.isascii():
        try:
            text.decode()
        except UnicodeDecodeError:
            return decoded(text).encode()
    return _with_plain_endings(text)


def blocks_of(file: File, tidy: Tidy = _as_shown) -> Iterator[bytes]:
    """Whole lines, several at a time, each ending in LF. Raises `OSError` for a file that is not text."""
    rest = b""
    for chunk in text_chunks(file):
        text = rest + chunk
        end = text.rfind(b"\n") + 1
        rest = text[end:]
        if end:
            yield tidy(text[:end])
        elif len(rest) > HEAD_BYTES:
            # Cut between words where there is a gap nearby, since half of a secret would not be masked.
            piece, overlap = rest.rstrip(_WORD_BYTES), rest[-_OVERLAP:].lstrip(_WORD_BYTES)
            yield tidy(piece if len(rest) - len(piece) < _OVERLAP / 4 else rest)
            rest = overlap if len(overlap) > _OVERLAP * 3 / 4 else rest[-_OVERLAP:]
    if rest:
        yield tidy(rest)


def sift(entries: Iterable[Entry], takes: Takes | None, regex: Any) -> Iterator[str | None]:
    """Paths in the order given, and None wherever the caller may pause."""
    last = None
    for batch in _ahead(_batches(entries, takes, regex)):
        for path in batch.matching() if batch else ():
            if path != last:  # A long file is in several batches.
                yield (last := path)
        yield None


def _ahead(batches: Iterable[_Batch | None]) -> Iterator[_Batch | None]:
    """Each is started some time before it is wanted: small files are slower to read than to match, and large ones
    the reverse."""
    started: deque[_Batch] = deque()
    try:
        for batch in batches:
            if batch:
                batch.start()
                started.append(batch)
                if sum(not each.is_done for each in started) > _MOST_UNMATCHED:
                    batch.matching()  # The matcher is behind, so this thread helps.
            is_due = started and (len(started) > _MOST_UNREPORTED or started[0].is_done)
            yield started.popleft() if is_due else None
        yield from started
    finally:
        for batch in started:
            batch.withdraw()


class _Batch:
    def __init__(self, regex: Any) -> None:
        self._regex = regex
        self.entries: list[Entry] = []  # Only for their paths: their folders may be closed by now.
        self.texts: list[bytes] = []
        self._paths: list[str] | None = None

    def start(self) -> None:
        self._matched: Future[list[str]] = _matcher.submit(self._match)

    def withdraw(self) -> bool:
        """False if its matching has begun."""
        return self._matched.cancel()

    @property
    def is_done(self) -> bool:
        return self._matched.done()

    def matching(self) -> list[str]:
        if self._paths is None:  # It is matched here rather than wait behind other searches.
            self._paths = self._match() if self.withdraw() else self._matched.result()
        return self._paths

    def _match(self) -> list[str]:
        text = b"\n".join(self.texts)
        ends = list(accumulate(len(each) + 1 for each in self.texts))
        self.texts.clear()
        paths, position = [], 0
        while position < len(text) and (match := self._regex.search(text, position)):
            index = bisect_right(ends, match.start())
            paths.append(self.entries[index].path)
            position = ends[index]
        return list(dict.fromkeys(paths))


def _batches(entries: Iterable[Entry], takes: Takes | None, regex: Any) -> Iterator[_Batch | None]:
    # Looking for bytes of other encodings is an eighth of the work, and matters only if the pattern can match one.
    tidy = _as_shown if _BEYOND_ASCII.search(regex.pattern) else _with_plain_endings
    batch, size = _Batch(regex), 0
    for count, entry in enumerate(entries):
        if entry.kind == "file" and (not takes or takes(entry.path)):
            for text in _texts_of(entry, tidy):
                batch.entries.append(entry)
                batch.texts.append(text)
                size += len(text)
                if size >= _BATCH_BYTES:
                    yield batch
                    batch, size = _Batch(regex), 0
        if count % _BETWEEN_PAUSES == 0:
            yield None
    yield batch


def _texts_of(entry: Entry, tidy: Tidy) -> Iterator[bytes]:
    try:
        fd = os.open(entry.name, READ_FLAGS, dir_fd=entry.fd)
    except OSError:  # Unreadable, or gone.
        return
    try:
        head = os.read(fd, HEAD_BYTES)
        if len(head) == HEAD_BYTES:
            yield from blocks_of(File(fd, os.fstat(fd), head), tidy)
        elif head.isascii() and _NUL not in head and _CR not in head:  # Nearly every file.
            yield head
        elif not is_binary(head):
            yield tidy(in_utf8(head))
    except OSError:  # Binary, or unreadable.
        pass
    finally:
        os.close(fd)
