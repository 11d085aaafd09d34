"""Word between the processes of a cluster, over the channel layer: "there is more", drafts, and kills.

Nothing depends on it arriving. A poll of the database stands behind every message but a draft.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from channels.layers import get_channel_layer
from django.conf import settings
from django.db import connection
lazy from channels_redis.pubsub import RedisPubSubLoopLayer

from runs import db
from runs.kernel.record.events import Draft
from runs.kernel.text import Json, digest

logger = logging.getLogger(__name__)
PATIENCE_SECONDS = 5
GATHER_SECONDS = 0.005
MOST_DRAFTS = 10_000


class Broadcast:
    def __init__(self, deliver: Callable[[Json], Awaitable[None]]) -> None:
        self._deliver = deliver
        self._layer: Any = None
        self._channel = self._group = ""
        self._is_down = False
        self._sessions: set[str] = set()
        self._drafts: list[tuple[Any, ...]] = []
        self._requests: list[Json] = []
        self._pending = asyncio.Event()

    def more(self, session_ids: Iterable[str]) -> None:
        self._sessions.update(session_ids)
        self._pending.set()

    def draft(self, session_id: str, draft: Draft) -> None:
        if len(self._drafts) < MOST_DRAFTS:
            self._drafts.append((session_id, *draft))
            self._pending.set()

    def kill(self, run_id: str, by: str) -> None:
        self._requests.append({"type": "run.kill", "run_id": run_id, "by": by})
        self._pending.set()

    def want(self, run_id: str) -> None:
        """Ask whichever process hosts an outside agent's run to let go of it: a call for it has come here."""
        self._requests.append({"type": "run.wanted", "run_id": run_id})
        self._pending.set()

    async def serve(self) -> None:
        """Until cancelled. Any fault starts it again on a new connection, which subscribes anew."""
        self._group = await db.read_patiently(_group_name)
        while True:
            try:
                await self._converse()
            except Exception as error:
                if not self._is_down:
                    cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
                    logger.warning("Redis is out of reach, so the database is polled instead: %r", cause)
                self._is_down = True
            finally:
                await self._hang_up()
            await asyncio.sleep(1)
            self._requests, self._sessions, self._drafts = [], set(), []

    async def _converse(self) -> None:
        # Not a new backend each time: each of those hooks itself into the event loop for good.
        self._layer = RedisPubSubLoopLayer([settings.PLNT.redis_url], channel_layer=get_channel_layer())
        async with asyncio.timeout(PATIENCE_SECONDS):
            self._channel = await self._layer.new_channel()
            await self._layer.group_add(self._group, self._channel)
        self._is_down = False
        async with asyncio.TaskGroup() as both:
            both.create_task(self._listen())
            both.create_task(self._speak())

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
            messages, self._requests, self._sessions, self._drafts = [*self._requests, more], [], set(), []
            for message in messages:
                await self._layer.group_send(self._group, message | {"from": self._channel})
            await asyncio.sleep(GATHER_SECONDS)

    async def _hang_up(self) -> None:
        try:
            async with asyncio.timeout(1):
                await self._layer.flush()
        except Exception as error:
            logger.debug("The channel layer did not close cleanly: %r", error)


def _group_name() -> str:
    """Redis publishes across all its numbered databases, so a cluster goes by the name and birth of its own."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT current_database(), extract(epoch FROM min(applied))::text FROM django_migrations")
        return f"planter.{digest(cursor.fetchone()):.32}"
