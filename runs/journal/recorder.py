"""One run's `Recorder`, on the journal."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from runs import db
from runs.journal import waiting
from runs.journal.batch import Part
from runs.journal.draws import Account, Draw
from runs.journal.writer import Journal
from runs.kernel.errors import Stop
from runs.kernel.record.ending import Ending
from runs.kernel.record.events import Draft, Event, Slim
from runs.kernel.record.ledger import Receipt, Room, Shortage
from runs.kernel.record.past import Approval, Decision, Pause
from runs.kernel.record.transcript import Entry
from runs.kernel.terms.terms import RunSpec
from runs.kernel.text import encode


class JournalRecorder:
    def __init__(
        self, journal: Journal, spec: RunSpec, account: Account, show_draft: Callable[[str, Draft], None]
    ) -> None:
        self.cut_off: Stop | None = None  # Once set, nothing more is written.
        self._journal = journal
        self._run_id, self._session_id = spec.run_id, spec.session_id
        self._bundle = spec.terms.root.bundle.name
        self._is_drill = spec.terms.is_drill
        self._comparison = spec.comparison
        self._scrub = spec.terms.keyring.scrub_json
        self._account = account
        self._show_draft = show_draft
        self._open: dict[int, Draw] = {}  # By attempt.
        self._settling: list[Draw] = []  # Settled here, and perhaps not yet in the account's figures.

    def event(self, event: Event, slim: Slim | None) -> None:
        part = self._part()
        part.events.append(event)
        if slim:
            part.slims[event.seq] = slim

    def entry(self, entry: Entry) -> None:
        self._part().entries.append((*entry[:-1], self._scrub(encode(entry.data).decode())))

    def ask(self, approval: Approval) -> None:
        self._part().writes.append(partial(waiting.ask, self._run_id, approval))

    def withdraw(self, approval_id: str) -> None:
        self._part().writes.append(partial(waiting.withdraw, approval_id))

    async def decisions(self, approval_ids: list[str]) -> list[Decision]:
        return await db.read_patiently(waiting.decisions, approval_ids)

    def receipt(self, receipt: Receipt) -> None:
        if receipt.basis != "held":  # A held one is stored by its draw.
            self._close(receipt.attempt, receipt)

    def rooms(self) -> list[Room]:
        if self._is_drill or not self._account.budgets:
            return []
        unstored = [draw.settled for draw in self._settling if draw.settled and not draw.is_booked]
        return [
            Room(budget.name, budget.unit, max(0, budget.left - sum(each.charged(budget.unit) for each in unstored)))
            for budget in self._account.budgets
        ]

    def draft(self, draft: Draft) -> None:
        if not self.cut_off and self._journal.lease.is_fresh:
            self._show_draft(self._session_id, draft)

    def make_private(self) -> None:
        self._part().changes["private"] = True

    def leave_queue(self) -> None:
        self._part().changes["status"] = "running"

    async def draw(self, receipt: Receipt) -> Shortage | None:
        if self.cut_off:
            raise self.cut_off
        draw = Draw(self._account, self._run_id, self._bundle, receipt, self._is_drill, self._comparison)
        self._open[receipt.attempt] = draw
        self._journal.draw(draw)
        if self._is_drill or not self._is_capped:
            # With no budget in sight it shares the commit of the call's event, where it is judged all the same.
            return None
        await self._await(draw, draw.until_answered())
        return None if draw.is_decided else draw.shortage

    async def wait_for_room(self, receipt: Receipt) -> None:
        draw = self._open[receipt.attempt]
        await self._await(draw, draw.until_decided())

    async def commit(self, attempt: int | None = None) -> None:
        while not self.cut_off:
            await self._journal.stored(self._part())
            if attempt:
                await self._confirm(self._open[attempt])
            if self._journal.lease.is_fresh:  # If not, this process was paused since, and the run may be closed.
                return
        raise self.cut_off

    async def end(self, ending: Ending) -> None:
        """In the same commit as the last events, so a run is never seen stopped without them, or the reverse."""
        self._part().ending = ending
        if not self.cut_off:
            await self._journal.stored(self._part())

    async def pause(self, pause: Pause, runner: str | None) -> None:
        """From this commit on the run belongs to `runner`, or to none."""
        self._part().writes.append(partial(waiting.pause, self._run_id, pause, runner))
        if not self.cut_off:
            await self._journal.stored(self._part())

    async def _await(self, draw: Draw, answer: Awaitable[None]) -> None:
        try:
            await answer
            if draw.refusal:
                raise draw.refusal
        except BaseException:
            self._close(draw.held.attempt, None)
            raise

    async def _confirm(self, draw: Draw) -> None:
        """It is refused, or waits, only if a budget was set a moment ago."""
        await draw.until_decided()
        if draw.refusal:
            while draw.refusal.limit and any(other.day for other in self._open.values()):
                await asyncio.sleep(0.02)  # The run's calls in flight finish first, as at any limit on money.
            raise draw.refusal

    def _close(self, attempt: int, settled: Receipt | None) -> None:
        draw = self._open.pop(attempt)
        draw.close(settled)
        self._part().closed.append(draw)
        if self._is_capped:
            self._settling = [each for each in self._settling if not each.is_booked] + [draw]
            self._journal.review(self._account, now=bool(self._account.waiting))

    @property
    def _is_capped(self) -> bool:
        return self._account.is_capped or self._comparison is not None

    def _part(self) -> Part:
        if self.cut_off:
            return Part(self._run_id, self._session_id)  # Nobody will write it.
        return self._journal.part(self._run_id, self._session_id)
