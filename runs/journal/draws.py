"""Reservations against shared budgets, judged in the commit that stores them.

A call is granted if it fits beside what is settled, what is held, and what the calls ahead of it in line need. It is
refused if it would not fit beside what is settled alone. Otherwise it takes a place in line. The line is a table, so
the order holds across processes. A call in a comparison must fit its cap too, by the same rule and in the same line.
"""

import asyncio
from collections import Counter
from dataclasses import dataclass, field

from django.db.backends.utils import CursorWrapper
from django.utils import timezone

from runs import budgets, db
from runs.budgets import Budget, Cap
from runs.journal import tables
from runs.journal.postings import Postings, Source
from runs.kernel.errors import Stop
from runs.kernel.record.ledger import Receipt, Shortage
from runs.models import PlaceInLine
from runs.models.fields import new_id
from runs.notices import causes

_LINE = PlaceInLine._meta.db_table
Verdict = Stop | Shortage | None  # Refused, in line, or granted.


@dataclass(eq=False)
class Account:
    """What this process last saw of one payer's budgets. No call is granted on the strength of it."""

    payer: str
    is_capped: bool = False
    budgets: list[Budget] = field(default_factory=list)
    waiting: dict[str, Draw] = field(default_factory=dict)  # This process's calls in line, by place.


class Draw:
    """One attempt's reservation. It is changed on the event loop alone, and between commits it tells what is stored."""

    def __init__(
        self, account: Account, run_id: str, bundle: str, held: Receipt, is_drill: bool, comparison: str | None = None
    ) -> None:
        self.account = account
        self.source = Source(run_id, account.payer, bundle, comparison)
        self.held = held
        self.is_drill = is_drill
        self.is_decided = False  # It is granted, refused or given up.
        self.day: str | None = None  # Once `held` is stored.
        self.place: str | None = None  # While a place in line is stored.
        self.shortage: Shortage | None = None
        self.refusal: Stop | None = None
        self.settled: Receipt | None = None
        self.is_booked = False  # Its closing is stored.
        self._news: asyncio.Future[None] | None = None  # Few calls ever wait.

    async def until_answered(self) -> None:
        """It is then decided, or in line."""
        while not (self.is_decided or self.shortage):
            await self._next_news()

    async def until_decided(self) -> None:
        while not self.is_decided:
            await self._next_news()

    def refuse(self, stop: Stop) -> None:
        self.refusal = self.refusal or stop
        self._decide()

    def close(self, settled: Receipt | None) -> None:
        """With None, the call is given up, and leaves no receipt."""
        self.settled = settled
        self._decide()

    def hear(self, verdict: Verdict, day: str, place: str | None) -> None:
        """What a commit has stored. It may have been closed meanwhile, and then the next commit undoes this."""
        if isinstance(verdict, Shortage):
            self.shortage, self.place = verdict, place
            if place and not self.is_decided:
                self.account.waiting[place] = self
            self._tell()
            return
        if verdict:
            self.refuse(verdict)
        else:
            self.day = day
            self._decide()
        self.place = None

    def _decide(self) -> None:
        self.account.waiting.pop(self.place or "", None)
        self.is_decided = True
        self._tell()

    def _next_news(self) -> asyncio.Future[None]:
        self._news = asyncio.get_running_loop().create_future()
        return self._news

    def _tell(self) -> None:
        if self._news and not self._news.done():
            self._news.set_result(None)


@dataclass(slots=True)
class Round:
    """The draws of one commit. `write` may be repeated, and changes no draw: `announce` does, once it is stored."""

    new: list[Draw] = field(default_factory=list)
    accounts: dict[str, Account] = field(default_factory=dict)  # Those of the new draws, and others to look at.
    _closed: list[Draw] = field(default_factory=list)
    _day: str = ""
    _budgets: dict[str, list[Budget]] = field(default_factory=dict)
    _verdicts: list[tuple[Draw, Verdict, str | None]] = field(default_factory=list)

    def split(self) -> list[Round]:
        if self.new:
            return [Round([draw], {draw.account.payer: draw.account}) for draw in self.new]
        return [Round(accounts=self.accounts)] if self.accounts else []

    def write(self, cursor: CursorWrapper, closed: list[Draw]) -> None:
        self._closed, self._verdicts = closed, []
        self._day = timezone.now().date().isoformat()
        self._budgets = budgets.in_force(self.accounts)
        postings = Postings()
        for draw in closed:
            postings.change(draw.source, draw.day or self._day, draw.held if draw.day else None, draw.settled)
        if self._counts_are_shared():
            db.lock_shared_counts()
            postings.write(cursor)  # First, so that what these release is there for the others.
            postings = Postings()
        _leave_line(cursor, [draw.place for draw in closed if draw.place])
        self._judge_all(cursor)
        for draw, verdict, _ in self._verdicts:
            if verdict is None:
                postings.change(draw.source, self._day, None, draw.held)
        self._write_line(cursor)
        postings.write(cursor)
        causes.budgets_read([*found for found in self._budgets.values()])

    def announce(self) -> None:
        for draw in self._closed:
            draw.is_booked = True
        for payer, found in self._budgets.items():
            self.accounts[payer].budgets = found
            self.accounts[payer].is_capped = bool(found)
        for draw, verdict, place in self._verdicts:
            draw.hear(verdict, self._day, place)

    def _counts_are_shared(self) -> bool:
        return (
            any(self._budgets.values())
            or any(account.waiting for account in self.accounts.values())
            or any(draw.source.comparison for draw in (*self.new, *self._closed))
        )

    def _judge_all(self, cursor: CursorWrapper) -> None:
        lines = {payer: _Line(found) for payer, found in self._budgets.items()}
        comparing = {draw.account.payer for draw in self.new if draw.source.comparison}
        for payer, line in lines.items():
            waiting = self.accounts[payer].waiting
            if line.budgets or waiting or payer in comparing:
                self._serve(cursor, payer, line, waiting)
        for draw in self.new:
            if not draw.is_decided:
                verdict = None if draw.is_drill else lines[draw.account.payer].judge(draw)
                self._verdicts.append((draw, verdict, new_id() if isinstance(verdict, Shortage) else None))

    def _serve(self, cursor: CursorWrapper, payer: str, line: _Line, own: dict[str, Draw]) -> None:
        for budget in line.budgets:
            budget.read_use()
        cursor.execute(f"SELECT id, microusd, tokens, comparison FROM {_LINE} WHERE payer = %s ORDER BY id", [payer])
        for place, microusd, tokens, comparison in cursor.fetchall():
            if (draw := own.get(place)) is None:
                line.keep(microusd, tokens, comparison)
            elif not isinstance(verdict := line.judge(draw), Shortage):
                self._verdicts.append((draw, verdict, None))

    def _write_line(self, cursor: CursorWrapper) -> None:
        _leave_line(cursor, [draw.place for draw, _, _ in self._verdicts if draw.place])
        joining = [(place, *_claim_of(draw)) for draw, _, place in self._verdicts if place]
        tables.insert(cursor, _LINE, ("id", "payer", "run_id", "comparison", "microusd", "tokens"), joining)


def _claim_of(draw: Draw) -> tuple[str, str, str | None, int, int]:
    source, held = draw.source, draw.held
    return source.payer, source.run_id, source.comparison, held.reserved("microusd"), held.reserved_tokens


class _Line:
    """One payer's calls, judged in the order in which they came. Those that are granted in this commit, and those
    that wait, are ahead of the next."""

    def __init__(self, found: list[Budget]) -> None:
        self.budgets = found
        self._caps: dict[str, Cap] = {}
        self._ahead: Counter[str] = Counter()  # By unit, and in microUSD by comparison.

    def keep(self, microusd: int, tokens: int, comparison: str | None) -> None:
        self._ahead["microusd"] += microusd
        self._ahead["tokens"] += tokens
        if comparison:
            self._ahead[comparison] += microusd

    def judge(self, draw: Draw) -> Verdict:
        asked, comparison = draw.held, draw.source.comparison
        if not (self.budgets or comparison):
            return None
        binding: list[tuple[Budget | Cap, int]] = [(budget, self._ahead[budget.unit]) for budget in self.budgets]
        if comparison:
            binding.append((self._cap_of(comparison), self._ahead[comparison]))
        for budget, _ in binding:
            if refusal := budget.refusal(asked):
                return refusal
        self.keep(asked.reserved("microusd"), asked.reserved_tokens, comparison)
        for budget, ahead in binding:
            if asked.reserved(budget.unit) > max(0, budget.left - budget.held - ahead):
                return budget.need_of(asked)
        return None

    def _cap_of(self, comparison: str) -> Cap:
        if comparison not in self._caps:
            self._caps[comparison] = Cap.of(comparison)
        return self._caps[comparison]


def _leave_line(cursor: CursorWrapper, places: list[str]) -> None:
    if places:
        cursor.executemany(f"DELETE FROM {_LINE} WHERE id = %s", [[place] for place in places])
