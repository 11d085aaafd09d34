"""What Planter's consumers share."""

import json

from channels.consumer import get_handler_name
from channels.generic.websocket import AsyncWebsocketConsumer

from runs.access import Caller
from runs.callers import caller_of_cookie
from runs.kernel.text import Json


class DirectDispatch:
    """Channels closes old database connections before each message, on another thread. Planter's consumers reach
    the database through `runs.db` alone, so that would be a wasted hop."""

    async def dispatch(self, message: Json) -> None:
        await getattr(self, get_handler_name(message))(message)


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
