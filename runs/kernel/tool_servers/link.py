"""What the two transports share: their interface, and the measure of a reply as it arrives."""

import asyncio
from collections.abc import AsyncIterable, Callable
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from typing import Any, Protocol

from mcp.shared.message import SessionMessage

from runs.kernel.errors import CallFailed

VALUE_BYTES = 64  # About what a parsed JSON value takes, however few bytes spell it.

Incoming = AsyncIterable[SessionMessage | Exception]


class Broken(Exception):
    """The server is of no more use. The message goes on from "The tool server NAME"."""


class Link(Protocol):
    def open(self) -> AbstractAsyncContextManager[tuple[Incoming, Any]]:
        """The server's messages, and the SDK's stream to it. Leaving the block asks the server to close."""

    def kill(self) -> None:
        """End the server, or the use of it, at once."""

    async def release(self) -> None:
        """After `kill`, wait until nothing of it is left."""


class Exchange:
    """One tool call, or a server's start, and the memory that its replies may take."""

    def __init__(self, max_bytes: int, hold: Callable[[int], None]) -> None:
        self.max_bytes, self._hold = max_bytes, hold
        self.outcome: asyncio.Future[CallFailed] = asyncio.get_running_loop().create_future()
        self.remark = ""  # What the transport saw go wrong, where the SDK's error would not say.

    def fits(self, size: int) -> bool:
        """If it does not, the exchange has failed. One that is over has room for nothing."""
        if not self.outcome.done():
            try:
                self._hold(size)
            except CallFailed as failure:
                self.outcome.set_result(failure)
        return not self.outcome.done()


# The SDK sends each request in its caller's context, which is how a transport knows whose reply it is reading.
EXCHANGE: ContextVar[Exchange] = ContextVar("exchange")


class Scale:
    """Weighs JSON piece by piece: its bytes, and the values that parsing it will make."""

    def __init__(self) -> None:
        self.weight = 0
        self._in_string = 0
        self._escape = b""

    def add(self, piece: bytes) -> int:
        plain = (self._escape + piece).replace(b"\\\\", b"").replace(b'\\"', b"")
        self._escape = b"\\" if plain.endswith(b"\\") else b""
        parts = plain.split(b'"')
        structure = b"".join(parts[self._in_string :: 2])
        self._in_string = (self._in_string + len(parts) - 1) % 2
        self.weight += len(piece) + VALUE_BYTES * sum(map(structure.count, b"[{,\n"))
        return self.weight
