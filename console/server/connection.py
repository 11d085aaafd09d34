"""A client's TCP connection."""

import asyncio

from twisted.internet import tcp


class Connection(tcp.Server):
    """Twisted asks the system whether a socket has room before each write, which costs more than the write. A stream
    makes many small ones, so this tries first, and asks only when something is left."""

    _has_unsent = False
    _loop: asyncio.AbstractEventLoop | None = None

    def startWriting(self) -> None:
        if not self._has_unsent:
            self._has_unsent = True
            self._loop = self._loop or asyncio.get_running_loop()
            self._loop.call_soon(self._try_writing)

    def stopWriting(self) -> None:
        self._has_unsent = False
        super().stopWriting()  # type: ignore[no-untyped-call]

    def _try_writing(self) -> None:
        # If the connection has ended, the reactor's own try finds the same, and closes it.
        if self.connected and (self.doWrite() or self._has_unsent):  # type: ignore[no-untyped-call]
            super().startWriting()  # type: ignore[no-untyped-call]
