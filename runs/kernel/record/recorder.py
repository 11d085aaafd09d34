"""Where a run's record goes. The kernel knows no database."""

from typing import Protocol

from runs.kernel.record.events import Draft, Event, Slim
from runs.kernel.record.ledger import Receipt, Room, Shortage
from runs.kernel.record.past import Approval, Decision
from runs.kernel.record.transcript import Entry


class Recorder(Protocol):
    def event(self, event: Event, slim: Slim | None) -> None:
        """Store it soon, in order."""

    def entry(self, entry: Entry) -> None:
        """Store it soon, and no later than the next event."""

    def ask(self, approval: Approval) -> None:
        """Put it before people, with the next event."""

    def withdraw(self, approval_id: str) -> None:
        """Nothing waits for it any more."""

    async def decisions(self, approval_ids: list[str]) -> list[Decision]:
        """Those that have been made."""

    def receipt(self, receipt: Receipt) -> None:
        """Store it soon, in place of any earlier state of that attempt."""

    def draft(self, draft: Draft) -> None:
        """Show it to whoever watches now."""

    def make_private(self) -> None:
        """Hide the run from other members, no later than the next event is stored."""

    def rooms(self) -> list[Room]:
        """Of the budgets that this run shares with others, as last seen."""

    async def draw(self, receipt: Receipt) -> Shortage | None:
        """Take the reservation from those budgets, or a place in their line, and then say what it lacks. If this or
        `wait_for_room` raises, `Stop` or anything else, nothing is held."""

    async def wait_for_room(self, receipt: Receipt) -> None:
        """Return once a reservation that is in line has been taken."""

    async def commit(self, attempt: int | None = None) -> None:
        """Return once all the above is on disk, or raise `Stop`, also if a new budget refuses that attempt's draw."""
