"""A reply's bytes as JSON values, whether they come as server-sent events, as JSON lines or as one document.

The content type is not consulted: servers get it wrong, and some ignore `stream`.
"""

import json
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json

DONE = sentinel("DONE")


def parse(data: bytes) -> Any:
    """Raises `ValueError`."""
    try:
        return from_json(data)
    except ValueError as error:
        if "recursion" in str(error):
            raise
    # The quick parser refuses half of a surrogate pair, and servers do split those between chunks.
    try:
        value = json.loads(data.decode(errors="replace"))
    except RecursionError:
        raise ValueError("nested too deeply") from None
    return value


class Framer:
    def __init__(self) -> None:
        self._line = bytearray()  # Still open.
        self._value = bytearray()  # Earlier lines of a value that takes several.
        self._is_sse: bool | None = None

    @property
    def held(self) -> int:
        return len(self._line) + len(self._value)

    def feed(self, chunk: bytes) -> Iterator[Any]:
        """The values that this chunk completes. An empty chunk is the end. Raises `ValueError`."""
        *lines, rest = (chunk or b"\n").split(b"\n")
        if lines and self._line:
            lines[0] = bytes(self._line) + lines[0]
            self._line.clear()
        self._line += rest
        for line in lines:
            if line.startswith(b"data:") and self._is_sse:
                data = line[5:].strip()
            elif line := line.strip():
                data = self._data_in(line)
            else:
                if self._value and self._is_sse:
                    yield self._gathered()
                continue
            if data == b"[DONE]":
                yield DONE
            elif self._value:
                self._value += data
            elif data:
                try:
                    value = parse(data)
                except ValueError:
                    self._value += data
                else:
                    yield value
        if self._value and not chunk:
            yield self._gathered()

    def _data_in(self, line: bytes) -> bytes:
        line = line.removeprefix(BOM_UTF8)
        if line.startswith(b":") and not self._value:
            return b""
        if self._is_sse is None:
            self._is_sse = not line.startswith((b"{", b"["))
        if not self._is_sse or line.startswith(b"{"):
            return line
        field, _, data = line.partition(b":")
        if field == b"error":
            return b'{"error":%s}' % data
        return data.strip() if field == b"data" else b""

    def _gathered(self) -> Any:
        data = bytes(self._value)
        self._value.clear()
        return parse(data)
