"""What the sockets of pages share."""

import json

from channels.generic.websocket import AsyncWebsocketConsumer

from runs.access import Caller, caller_of_cookie
from runs.runner.consumer import DirectDispatch


class PageSocket(DirectDispatch, AsyncWebsocketConsumer):  # type: ignore[misc]
    channel_layer_alias = None  # The runner listens for the whole process.

    @staticmethod
    def field(message: str | None, name: str) -> object:
        try:
            return json.loads(message or "")[name]
        except (ValueError, TypeError, KeyError, RecursionError):
            return None

    def caller(self) -> Caller:
        """Reads the database, so it tells who holds the cookie now."""
        return caller_of_cookie(dict(self.scope["headers"]).get(b"cookie", b"").decode("latin-1"))
