"""A session's events as server-sent events. A streaming Django view would hold a thread for each client."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from channels.consumer import AsyncConsumer

from runs.access import Caller
from runs.kernel.record.events import Draft
from runs.kernel.text import Json
from runs.watchers import Item, Watcher, follow
from runs.web.permit import Permit

KEEP_ALIVE_SECONDS = 15
FIRST_WORD_SECONDS = 0.1  # The headers leave with the first bytes, so they wait this long for an event.
_HEADERS = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-store"), (b"x-accel-buffering", b"no")]


class StreamConsumer(AsyncConsumer):  # type: ignore[misc]
    """Takes over a request whose body has been read, and whose caller may see the session."""

    def __init__(
        self, caller: Caller, permit: Permit, watcher: Watcher, *, until_idle: bool = False, until_run: str = ""
    ) -> None:
        self._caller, self._watcher = caller, watcher
        self._permit = permit
        self._is_word_due = False
        self._until_idle, self._until_run = until_idle, until_run

    async def __call__(
        self, scope: Json, receive: Callable[[], Awaitable[Json]], send: Callable[[Json], Awaitable[None]]
    ) -> None:
        self.base_send = send
        headers = [*_HEADERS, (b"planter-session-id", self._watcher.session_id.encode())]
        await self.send({"type": "http.response.start", "status": 200, "headers": headers})
        pump = asyncio.create_task(self._pump())
        disconnect = asyncio.ensure_future(receive())
        disconnect.add_done_callback(lambda _: pump.cancel())
        self._timer = asyncio.get_running_loop().call_later(FIRST_WORD_SECONDS, self._keep_alive)
        try:
            with contextlib.suppress(asyncio.CancelledError):
                await pump
        except Exception:
            await self.send({"type": "http.response.body"})  # Daphne would leave the client waiting for ever.
            raise
        finally:
            disconnect.cancel()
            self._timer.cancel()

    def _keep_alive(self) -> None:
        self._is_word_due = True
        self._watcher.wake()
        self._timer = asyncio.get_running_loop().call_later(KEEP_ALIVE_SECONDS, self._keep_alive)

    async def _pump(self) -> None:
        last_words = ""
        async with contextlib.aclosing(follow(self._caller, self._watcher, self._until_idle, self._until_run)) as news:
            async for items, is_last in news:
                if not await self._permit.holds():
                    break
                text = "".join(map(_frame, items))
                if is_last:
                    last_words = text
                elif text or self._is_word_due:
                    self._is_word_due = False
                    await self.send(
                        {"type": "http.response.body", "body": (text or ":\n\n").encode(), "more_body": True}
                    )
        await self.send({"type": "http.response.body", "body": last_words.encode()})


def _frame(item: Item) -> str:
    if isinstance(item, Draft):
        return f"event: text_delta\ndata: {item.json()}\n\n"
    return f"id: {item.seq}\nevent: {item.kind}\ndata: {item.json()}\n\n"
