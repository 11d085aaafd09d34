"""What the sockets of pages share."""

import asyncio
import json

from channels.generic.websocket import AsyncWebsocketConsumer

from runs.access import Caller, caller_of_cookie
from runs.runner.consumer import DirectDispatch
from runs.web.permit import Permit

FINISHED, FORBIDDEN, TRY_AGAIN = 1000, 4403, 4503  # Why a socket was closed.


class PageSocket(DirectDispatch, AsyncWebsocketConsumer):  # type: ignore[misc]
    """It closes once `ensure_same_rights` refuses. A subclass asks `may_go_on` just before it sends anything."""

    channel_layer_alias = None  # The runner listens for the whole process.
    _guard: asyncio.Task[None] | None = None
    _is_over = False

    def ensure_same_rights(self) -> None:
        """Runs on a database thread. Raises `Refusal` if the caller has lost what the socket was opened with."""
        raise NotImplementedError

    async def connect(self) -> None:
        in_doubt = asyncio.Event()
        self.permit = Permit(lambda _: self.ensure_same_rights(), in_doubt.set)
        await self.accept()
        self._guard = asyncio.create_task(self._close_once_forbidden(in_doubt))

    async def disconnect(self, code: int) -> None:
        self._is_over = True
        if self._guard:
            self._guard.cancel()

    async def may_go_on(self) -> bool:
        if not await self.permit.holds() and not self._is_over:
            self._is_over = True
            await self.close(FORBIDDEN)
        return not self._is_over

    async def _close_once_forbidden(self, in_doubt: asyncio.Event) -> None:
        with self.permit:
            while not self._is_over:
                await in_doubt.wait()
                in_doubt.clear()
                await self.may_go_on()

    @staticmethod
    def field(message: str | None, name: str) -> object:
        try:
            return json.loads(message or "")[name]
        except ValueError, TypeError, KeyError, RecursionError:
            return None

    def caller(self) -> Caller:
        """Reads the database, so it tells who holds the cookie now."""
        return caller_of_cookie(dict(self.scope["headers"]).get(b"cookie", b"").decode("latin-1"))
