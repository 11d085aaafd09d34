"""One run's `Recorder`, on the journal."""

from collections.abc import Callable

from runs import allowances
from runs.allowances import SharedBudget
from runs.journal.batch import Entry
from runs.journal.writer import Journal
from runs.kernel.errors import Stop
from runs.kernel.events import Draft, Event
from runs.kernel.ledger import Receipt
from runs.kernel.run import Ending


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
            self._journal.call_unwatched(lambda: allowances.settle(self._drawn.pop(receipt.attempt, {}), receipt))

    def draft(self, draft: Draft) -> None:
        if not self.cut_off:
            self._show_draft(self._session_id, draft)

    def make_private(self) -> None:
        self._entry().changes["private"] = True

    def leave_queue(self) -> None:
        self._entry().changes["status"] = "running"

    async def draw(self, receipt: Receipt) -> None:
        if self._budgets:
            try:
                await self._journal.call(self._draw, receipt)
            except Stop:
                self._drawn.pop(receipt.attempt, None)  # Its commit failed, so there is nothing to give back.
                raise

    async def commit(self) -> None:
        if self.cut_off:
            raise self.cut_off
        await self._journal.stored(self._entry())

    async def end(self, ending: Ending) -> None:
        """In the same commit as the last events, so a run is never seen stopped without them, or the reverse."""
        self._entry().ending = ending
        await self.commit()

    def _draw(self, receipt: Receipt) -> None:
        self._drawn[receipt.attempt] = allowances.draw(self._budgets, receipt)

    def _entry(self) -> Entry:
        make = Entry if self.cut_off else self._journal.entry
        return make(self._run_id, self._session_id)
