"""One run's `Recorder`, on the journal."""

from collections.abc import Callable

from runs import budgets as allowances
from runs import db
from runs.budgets import SharedBudget
from runs.journal.batch import Entry
from runs.journal.writer import Journal
from runs.kernel.errors import Stop
from runs.kernel.record.ending import Ending
from runs.kernel.record.events import Draft, Event
from runs.kernel.record.ledger import Receipt


class JournalRecorder:
    def __init__(
        self,
        journal: Journal,
        run_id: str,
        session_id: str,
        budgets: tuple[SharedBudget, ...],
        show_draft: Callable[[str, Draft], None],
    ) -> None:
        self.cut_off: Stop | None = None  # Once set, nothing more is written.
        self._journal, self._run_id, self._session_id = journal, run_id, session_id
        self._budgets, self._show_draft = budgets, show_draft
        self._drawn: dict[int, dict[str, str]] = {}  # By attempt. Touched on the journal's thread alone.

    def event(self, event: Event) -> None:
        self._entry().events.append(event)

    def receipt(self, receipt: Receipt) -> None:
        self._entry().receipts[receipt.attempt] = receipt
        if self._budgets and receipt.basis != "held" and not self.cut_off:
            self._journal.call_unwatched(self._settle, receipt)

    def draft(self, draft: Draft) -> None:
        if not self.cut_off and self._journal.lease.is_fresh:
            self._show_draft(self._session_id, draft)

    def make_private(self) -> None:
        self._entry().changes["private"] = True

    def leave_queue(self) -> None:
        self._entry().changes["status"] = "running"

    async def draw(self, receipt: Receipt) -> None:
        if self._budgets and not self.cut_off:
            # Kept, because `_settle` is: whatever that gives back must have been taken.
            await self._journal.call(self._draw, receipt, keep=True)

    async def commit(self) -> None:
        while not self.cut_off:
            await self._journal.stored(self._entry())
            if self._journal.lease.is_fresh:  # If not, this process was paused since, and the run may be closed.
                return
        raise self.cut_off

    async def end(self, ending: Ending) -> None:
        """In the same commit as the last events, so a run is never seen stopped without them, or the reverse."""
        self._entry().ending = ending
        if not self.cut_off:
            await self._journal.stored(self._entry())

    def _draw(self, receipt: Receipt) -> None:
        self._drawn.pop(receipt.attempt, None)  # From a commit that failed.
        db.lock_shared_counts()
        self._drawn[receipt.attempt] = allowances.draw(self._budgets, receipt)

    def _settle(self, receipt: Receipt) -> None:
        db.lock_shared_counts()
        allowances.settle(self._drawn.get(receipt.attempt, {}), receipt)

    def _entry(self) -> Entry:
        make = Entry if self.cut_off else self._journal.entry
        return make(self._run_id, self._session_id)
