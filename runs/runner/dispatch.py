"""Sends the notices and traces that are due, whichever process stored them.

Each receiver has a task of its own, and so has the collector, so a slow one holds up nothing else.
"""

import asyncio
import contextlib
import importlib
import logging
from typing import Any

from django.conf import settings

from runs import db
from runs.models.outbox import Notice, PendingTrace

logger = logging.getLogger(__name__)
LOOK_SECONDS = 1
LAST_SECONDS = 3
Errand = tuple[str, ...]  # A module that has `send_due`, and the arguments for it.


class Dispatcher:
    def __init__(self) -> None:
        self._under_way: dict[Errand, asyncio.Task[None]] = {}

    async def serve(self) -> None:
        """Until cancelled."""
        await db.repeat(self._start_due, LOOK_SECONDS)

    async def finish(self) -> None:
        """Before the process exits, since no other may follow it. What takes too long stays due."""
        with contextlib.suppress(TimeoutError, *db.UNAVAILABLE):
            async with asyncio.timeout(LAST_SECONDS):
                due = await db.read(_due)
            if not (due or self._under_way):
                return
            await asyncio.gather(*map(_sender_for, due))  # The time that loading takes is not the receivers'.
            async with asyncio.timeout(LAST_SECONDS):
                await self._start_due()
                await asyncio.gather(*self._under_way.values())
                await self._start_due()  # An errand that was under way may have missed the latest.
                await asyncio.gather(*self._under_way.values())

    async def _start_due(self) -> None:
        for errand in await db.read(_due):
            if errand not in self._under_way:
                self._under_way[errand] = asyncio.create_task(self._run(errand))

    async def _run(self, errand: Errand) -> None:
        try:
            sender = await _sender_for(errand)
            await sender.send_due(*errand[1:])
        except db.UNAVAILABLE:
            pass  # What was taken falls due again.
        except Exception:
            logger.exception("Sending failed in %s", errand[0])
        finally:
            del self._under_way[errand]


async def _sender_for(errand: Errand) -> Any:
    """Its libraries are slow to load, and most installations never need them."""
    return await asyncio.to_thread(importlib.import_module, errand[0])


def _due() -> list[Errand]:
    receivers = Notice.objects.due().order_by().values_list("receiver", flat=True).distinct()
    errands: list[Errand] = [("runs.notices.courier", receiver) for receiver in receivers]
    if settings.PLNT.tracing and PendingTrace.objects.due().exists():
        errands.append(("runs.tracing.exporter",))
    return errands


dispatcher = Dispatcher()
