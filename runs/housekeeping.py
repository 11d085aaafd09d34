"""A runner's chores: polling behind the channel layer, keeping its lease, and closing runs that nobody hosts."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from django.conf import settings

from runs import db, recovery
from runs.kernel.errors import Stop
from runs.models import Run

if TYPE_CHECKING:
    from runs.consumers.runner import RunnerConsumer

logger = logging.getLogger(__name__)
POLL_SECONDS = 0.2


class Housekeeper:
    def __init__(self, runner: "RunnerConsumer") -> None:
        self._runner = runner
        self.abandoned: set[str] = set()  # Runs that may be stored as this runner's, but that it cannot end itself.

    async def serve(self) -> None:
        """Until cancelled."""
        lease_seconds = settings.PLNT.lease_seconds
        await asyncio.gather(
            repeat(self._poll, POLL_SECONDS * (5 if settings.PLNT.cluster else 1)),
            repeat(self._close_unattended, 1),
            *([repeat(self._renew_lease, lease_seconds / 8)] if db.ON_POSTGRESQL else []),
        )

    async def _poll(self) -> None:
        """Stands behind the channel layer, and is all that there is between the processes of one machine."""
        runner = self._runner
        await runner.watchers.poll(except_for={hosted.session_id for hosted in runner.hosted.values()})
        if runner.hosted:
            asked = Run.objects.live().filter(runner=runner.lease.id).exclude(kill_by=None).values_list("id", "kill_by")
            for run_id, by in await db.call(lambda: list(asked)):
                await runner.run_kill({"run_id": run_id, "by": by})

    async def _renew_lease(self) -> None:
        with contextlib.suppress(Stop):  # The journal has logged it.
            await self._runner.journal.call(bool)  # Any commit does.

    async def _close_unattended(self) -> None:
        runner = self._runner
        await db.call(runner.lease.revoke_the_dead)
        runner.announce(await db.call(recovery.close_orphans))
        await asyncio.gather(*map(self._close_abandoned, self.abandoned))

    async def _close_abandoned(self, run_id: str) -> None:
        """Through the journal, so that it comes before any new claim of the run."""
        runner, lost = self._runner, Stop.lost("Its record could not be stored. The server's log has the details.")
        if runner.holds(run_id):
            return
        own = Run.objects.filter(id=run_id, runner=runner.lease.id)
        with contextlib.suppress(Stop):
            if session_id := await runner.journal.call(recovery.close_unattended, own, lost):
                runner.announce([session_id])
            self.abandoned.discard(run_id)


async def repeat(chore: Callable[[], Awaitable[None]], seconds: float) -> None:
    was_away = False
    while True:
        try:
            await chore()
            was_away = False
        except db.UNAVAILABLE as error:
            if not was_away:
                logger.warning("The database cannot be used: %s", str(error).partition("\n")[0])
            was_away = True
        except Exception:
            logger.exception("Housekeeping failed")
        await asyncio.sleep(seconds)
