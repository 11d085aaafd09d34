"""A runner's chores: keeping its lease, closing runs that nobody hosts, indexing new runs, and sending notices."""

import asyncio
import contextlib
from collections.abc import Callable

from django.conf import settings

from runs import db
from runs.journal import recovery, search_index, waiting
from runs.journal.writer import Journal
from runs.kernel.errors import Stop
from runs.models import Run
from runs.runner.dispatch import dispatcher


class Housekeeper:
    def __init__(self, journal: Journal, holds: Callable[[str], bool], announce: Callable[[list[str]], None]) -> None:
        """`holds` tells whether a run is in this process. `announce` is given the sessions whose runs were closed."""
        self._journal, self._holds, self._announce = journal, holds, announce
        self.abandoned: set[str] = set()  # Runs that may be stored as this runner's, but that it cannot end itself.

    async def serve(self) -> None:
        """Until cancelled."""
        chores = [db.repeat(self._close_unattended, 1), db.repeat(lambda: db.call(search_index.catch_up), 60)]
        if db.ON_POSTGRESQL:
            chores.append(db.repeat(self._renew_lease, settings.PLNT.lease_seconds / 8))
        await asyncio.gather(*chores, dispatcher.serve())

    async def _renew_lease(self) -> None:
        with contextlib.suppress(Stop):  # The journal has logged it.
            await self._journal.call(bool)  # Any commit does.

    async def _close_unattended(self) -> None:
        await db.call(self._journal.lease.revoke_the_dead)
        self._announce(await db.call(recovery.close_orphans))
        self._announce(await db.call(waiting.close_unanswered))
        await asyncio.gather(*map(self._close_abandoned, self.abandoned))

    async def _close_abandoned(self, run_id: str) -> None:
        """Through the journal, so that it comes before any new claim of the run."""
        if self._holds(run_id):
            return
        lost = Stop.lost("Its record could not be stored. The server's log has the details.")
        own = Run.objects.filter(id=run_id, runner=self._journal.lease.id)
        with contextlib.suppress(Stop):
            if session_id := await self._journal.call(recovery.close_unattended, own, lost):
                self._announce([session_id])
            self.abandoned.discard(run_id)
