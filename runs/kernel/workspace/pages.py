"""A file's text, a page at a time, in bounded memory."""

import errno
from codecs import BOM_UTF8

from runs.kernel.text import byte_size, cut
from runs.kernel.workspace.jobs import Job
from runs.kernel.workspace.view import File

PAGE_BYTES = 16_000
_TEXT_BYTES = PAGE_BYTES - 200  # The rest is for the note that says how to go on.


def is_binary(content: bytes) -> bool:
    return content.find(b"\0", 0, 8000) >= 0  # Git's test.


def text_start(file: File) -> int:
    """The offset of the first line. Raises `OSError` for a file that is not text."""
    if is_binary(file.head):
        raise OSError(errno.EINVAL, f"it is a binary file of {file.status.st_size:,} bytes, not UTF-8 text")
    return len(BOM_UTF8) if file.head.startswith(BOM_UTF8) else 0


def decoded(content: bytes) -> str:
    return content.decode(errors="replace").replace("\r\n", "\n")


def page(file: File, start: int, end: int | None) -> Job[str]:
    offset = text_start(file)
    if start > 1:
        offset = yield from _offset_of(file, offset, start)
    content = file.read(offset, PAGE_BYTES)
    if not content:
        return "[The file is empty.]"
    lines = decoded(content).removesuffix("\n").split("\n")[: end and end - start + 1]
    text = "\n".join([f"{number}\t{line}" for number, line in enumerate(lines, start)])
    # A read that fills the page is cut here too, so a line that it split is never shown as whole.
    if byte_size(text) <= _TEXT_BYTES and (len(content) < PAGE_BYTES or end == start + len(lines) - 1):
        return text
    whole, newline, first = cut(text, _TEXT_BYTES).rpartition("\n")
    if not newline:
        note = f"Line {start} is too long and was cut; search shows any part of it. For lines after it"
        return f"{first}\n[{note}, call read_file with start={start + 1}.]"
    last = start + whole.count("\n")
    return f"{whole}\n[Lines {start}-{last} shown. To go on, call read_file with start={last + 1}.]"


def _offset_of(file: File, offset: int, line: int) -> Job[int]:
    passed, chunk = 0, b"\n"
    for chunk in file.chunks(offset):
        count = chunk.count(b"\n")
        if passed + count >= line - 1:
            found = offset + len(chunk) - len(chunk.split(b"\n", line - 1 - passed)[-1])
            if found < file.status.st_size:
                return found
        passed, offset = passed + count, offset + len(chunk)
        yield
    lines = passed + (not chunk.endswith(b"\n"))
    raise OSError(errno.EINVAL, f"start is {line}, but the file ends at line {lines}")
