"""Where a run's record goes. The kernel knows no database."""

from typing import Protocol

from runs.kernel.record.events import Draft, Event
from runs.kernel.record.ledger import Receipt


class Recorder(Protocol):
    def event(self, event: Event) -> None:
        """Store it soon, in order."""

    def receipt(self, receipt: Receipt) -> None:
        """Store it soon, in place of any earlier state of that attempt."""

    def draft(self, draft: Draft) -> None:
        """Show it to whoever watches now."""

    def make_private(self) -> None:
        """Hide the run from other members, no later than the next event is stored."""

    async def draw(self, receipt: Receipt) -> None:
        """Take the reservation from the budgets that this run shares with others, or raise `Stop`."""

    async def commit(self) -> None:
        """Return once all the above is on disk, or raise `Stop`."""
