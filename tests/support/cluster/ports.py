"""Ports for servers that must be told theirs before they start."""

import socket


class HeldPort:
    """Bound but not listening, for as long as it lives. The system then gives it to nobody else, while a server that
    sets SO_REUSEADDR can still take it."""

    def __init__(self) -> None:
        self._holder = socket.socket()
        self._holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._holder.bind(("127.0.0.1", 0))
        self.number: int = self._holder.getsockname()[1]

    def __del__(self) -> None:
        self._holder.close()
