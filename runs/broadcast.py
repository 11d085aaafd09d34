"""Word between the processes of a cluster, over the channel layer: "there is more", drafts, and kills.

Nothing depends on it arriving. A poll of the database stands behind every message but a draft.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from channels.layers import channel_layers

from runs.kernel.events import Draft
from runs.kernel.text import Json

logger = logging.getLogger(__name__)
GROUP = "planter"
PATIENCE_SECONDS = 5
GATHER_SECONDS = 0.005
MOST_DRAFTS = 10_000


class Broadcast:
    def __init__(self, deliver: Callable[[Json], Awaitable[None]]) -> None:
        self._deliver = deliver
        self._layer: Any = None
        self._channel = ""
        self._sessions: set[str] = set()
        self._drafts: list[tuple[Any, ...]] = []
        self._kills: list[Json] = []
        self._pending = asyncio.Event()

    def more(self, session_ids: Iterable[str]) -> None:
        self._sessions.update(session_ids)
        self._pending.set()

    def draft(self, session_id: str, draft: Draft) -> None:
        if len(self._drafts) < MOST_DRAFTS:
            self._drafts.append((session_id, *draft))
            self._pending.set()

    def kill(self, run_id: str, by: str) -> None:
        self._kills.append({"type": "run.kill", "run_id": run_id, "by": by})
        self._pending.set()

    async def serve(self) -> None:
        """Until cancelled. Any fault starts it again on a new connection, which subscribes anew."""
        while True:
            self._layer = channel_layers.make_backend("default")
            try:
                async with asyncio.timeout(PATIENCE_SECONDS):
                    self._channel = await self._layer.new_channel()
                    await self._layer.group_add(GROUP, self._channel)
                async with asyncio.TaskGroup() as both:
                    both.create_task(self._listen())
                    both.create_task(self._speak())
            except Exception as error:
                logger.warning("The channel layer is out of reach, so the database is polled instead: %r", error)
            finally:
                self._drafts.clear()
                await self._hang_up()
            await asyncio.sleep(1)

    async def _listen(self) -> None:
        while True:
            # This process hears its own messages, and sends one at least each second. Silence is a dead subscription.
            async with asyncio.timeout(PATIENCE_SECONDS):
                message = await self._layer.receive(self._channel)
            if message.get("from") != self._channel:
                await self._deliver(message)

    async def _speak(self) -> None:
        while True:
            timer = asyncio.get_running_loop().call_later(1, self._pending.set)
            await self._pending.wait()
            timer.cancel()
            self._pending.clear()
            more = {"type": "sessions.more", "sessions": list(self._sessions), "drafts": self._drafts}
            messages, self._kills, self._sessions, self._drafts = [*self._kills, more], [], set(), []
            for message in messages:
                await self._layer.group_send(GROUP, message | {"from": self._channel})
            await asyncio.sleep(GATHER_SECONDS)

    async def _hang_up(self) -> None:
        try:
            async with asyncio.timeout(1):
                await self._layer.flush()
        except Exception as error:
            logger.debug("The channel layer did not close cleanly: %r", error)
