"""Bytes as text. A file is UTF-8 unless its byte order mark says otherwise: nothing is guessed."""

import codecs
import re
from collections.abc import Iterable, Iterator

UNKNOWN = "\ufffd"  # What a model sees for a byte that is not text.
NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_CODECS = {  # UTF-32's mark starts with UTF-16's, so it comes first.
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_MARKS = tuple(_CODECS)


class Encoding:
    def __init__(self, head: bytes) -> None:
        self.mark = next(filter(head.startswith, _MARKS), b"")
        self.codec = _CODECS.get(self.mark, "utf-8")
        self._errors = "surrogateescape" if self.codec == "utf-8" else "surrogatepass"

    def decode(self, content: bytes) -> str:
        """Without loss: `encode` gives the same bytes back."""
        return content.removeprefix(self.mark).decode(self.codec, self._errors)

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.codec, self._errors)

    def as_utf8(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """`chunks` start after the mark."""
        if self.codec == "utf-8":
            return iter(chunks)
        return map(str.encode, codecs.iterdecode(chunks, self.codec, "replace"))


def in_utf8(content: bytes) -> bytes:
    """A file's content, or its start."""
    if not content.startswith(_MARKS):
        return content
    encoding = Encoding(content)
    return b"".join(encoding.as_utf8([content.removeprefix(encoding.mark)]))


def is_binary(head: bytes) -> bool:
    return in_utf8(head).find(b"\0", 0, 8000) >= 0  # Git's test.


def legible(text: str) -> str:
    """Decoded text as it is shown: lines end in LF, and each byte that is not text is `UNKNOWN`."""
    text = text.replace("\r\n", "\n")
    return text if text.isascii() and "\0" not in text else NOT_TEXT.sub(UNKNOWN, text)


def decoded(utf8: bytes) -> str:
    return legible(utf8.decode(errors="surrogateescape"))


def split_lines(text: str) -> list[str]:
    """Each with its ending. Unlike `str.splitlines`, only LF ends a line."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)
