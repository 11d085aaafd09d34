"""A file's text, a page at a time, in bounded memory."""

import errno
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from runs.kernel.text import byte_size, cut
from runs.kernel.workspace.encoding import UNKNOWN, Encoding, decoded, is_binary
from runs.kernel.workspace.hidden import holds_private_key
from runs.kernel.workspace.jobs import Job
from runs.kernel.workspace.view import HEAD_BYTES, File, Missing

PAGE_BYTES = 16_000
MASK_MARGIN = 4096  # Read past a cut, so that a secret which straddles it is still recognised.
_TEXT_BYTES = PAGE_BYTES - 200  # The rest is for notes, such as how to go on.
_NOT_UTF8 = f"[Each {UNKNOWN} stands for a byte that is not UTF-8. The file is not damaged.]\n"
_KEY_OVERLAP = 512
_REMEMBERED = 1024

Mask = Callable[[str], str]

_keyless: set[tuple[int, ...]] = set()  # Long files that were read to the end, so that the next page need not be.


def check_for_key(file: File) -> Job[None]:
    """Raises `Missing` if a text file holds a private key past its head, which was checked as it was opened."""
    status = file.status
    stamp = status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns
    if len(file.head) < HEAD_BYTES or stamp in _keyless or is_binary(file.head):
        return
    before = b""
    for chunk in text_chunks(file):
        if holds_private_key(before + chunk):
            raise Missing
        before = chunk[-_KEY_OVERLAP:]
        yield
    if len(_keyless) >= _REMEMBERED:
        _keyless.clear()
    _keyless.add(stamp)


def text_chunks(file: File) -> Iterator[bytes]:
    """In UTF-8, with no byte order mark. Raises `OSError` for a file that is not text."""
    if is_binary(file.head):
        raise OSError(errno.EINVAL, f"it is a binary file of {file.status.st_size:,} bytes, not text")
    encoding = Encoding(file.head)
    return encoding.as_utf8(file.chunks(len(encoding.mark)))


def masked(utf8: bytes, mask: Mask) -> bytes:
    return mask(utf8.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def first_bytes(chunks: Iterable[bytes], size: int) -> bytes:
    content = b""
    for chunk in chunks:
        content += chunk[: size - len(content)]
        if len(content) == size:
            break
    return content


def numbered(lines: Iterable[str], start: int) -> str:
    return "\n".join([f"{number}\t{line}" for number, line in enumerate(lines, start)])


def page(file: File, start: int, end: int | None, mask: Mask) -> Job[str]:
    yield from check_for_key(file)
    chunks = text_chunks(file)
    if start > 1:
        chunks = yield from _from_line(chunks, start)
    content = first_bytes(chunks, PAGE_BYTES + MASK_MARGIN)
    if not content:
        return "[The file is empty.]"
    text = _numbered_page(content, start, end, mask)
    return _NOT_UTF8 + text if UNKNOWN in text and UNKNOWN.encode() not in content else text


def _numbered_page(content: bytes, start: int, end: int | None, mask: Mask) -> str:
    lines = mask(decoded(content)).removesuffix("\n").split("\n")
    has_more = len(content) == PAGE_BYTES + MASK_MARGIN
    if end and end - start + 1 < len(lines):
        lines, has_more = lines[: end - start + 1], False
    text = numbered(lines, start)
    if byte_size(text) <= _TEXT_BYTES and not has_more:
        return text
    # The last line may have been split, by the read or by this cut, and is never shown as whole.
    whole, newline, first = cut(text, _TEXT_BYTES).rpartition("\n")
    if not newline:
        note = f"Line {start} is too long and was cut; search shows any part of it. For lines after it"
        return f"{first}\n[{note}, call read_file with start={start + 1}.]"
    last = start + whole.count("\n")
    return f"{whole}\n[Lines {start}-{last} shown. To go on, call read_file with start={last + 1}.]"


def _from_line(chunks: Iterator[bytes], line: int) -> Job[Iterator[bytes]]:
    passed, chunk = 0, b"\n"
    for chunk in chunks:
        count = chunk.count(b"\n")
        if passed + count >= line - 1 and (rest := chunk.split(b"\n", line - 1 - passed)[-1]):
            return chain([rest], chunks)
        passed += count
        yield
    lines = passed if chunk.endswith(b"\n") else passed + 1
    raise OSError(errno.EINVAL, f"start is {line}, but the file ends at line {lines}")
