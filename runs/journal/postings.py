"""The one way in which receipts are written: together with the change that they make to `Spend`, and to
what their comparison has used of its cap."""

from collections import Counter, defaultdict
from typing import NamedTuple

from django.db import connection
from django.db.backends.utils import CursorWrapper

from runs import budgets, db
from runs.journal import tables
from runs.kernel.documents.host import DRILL_PREFIX
from runs.kernel.record import ledger
from runs.models import Comparison, PlaceInLine, Receipt, Run, Spend

_KEY = "payer", "day", "bundle", "model"
_AMOUNTS = "measured_microusd", "upper_bound_microusd", "held_microusd", "settled_tokens", "held_tokens"
_SPEND = Spend._meta.db_table
_ADD = f"({', '.join(_KEY)}) DO UPDATE SET {', '.join(f'{n} = {_SPEND}.{n} + excluded.{n}' for n in _AMOUNTS)}"
_ADD_TO_CAP = (
    f"UPDATE {Comparison._meta.db_table} "
    "SET settled_microusd = settled_microusd + %s, held_microusd = held_microusd + %s WHERE id = %s"
)


class Source(NamedTuple):
    """The run that a receipt belongs to."""

    run_id: str
    payer: str
    bundle: str
    comparison: str | None = None


class Postings:
    """Changes to receipts, gathered for one transaction."""

    def __init__(self) -> None:
        self._receipts: list[tuple[str, str, ledger.Receipt]] = []
        self._withdrawn: list[tuple[str, int]] = []
        self._sums: dict[tuple[str, ...], dict[str, int]] = defaultdict(lambda: dict.fromkeys(_AMOUNTS, 0))
        self._capped: dict[str, Counter[str]] = defaultdict(Counter)  # By comparison.

    def change(self, source: Source, day: str, old: ledger.Receipt | None, new: ledger.Receipt | None) -> None:
        """`old` is the attempt's receipt as it is stored."""
        if old:
            self._add(source, day, old, -1)
        if new:
            self._add(source, day, new, 1)
            self._receipts.append((source.run_id, day, new))
        elif old:
            self._withdrawn.append((source.run_id, old.attempt))

    def write(self, cursor: CursorWrapper) -> None:
        tables.upsert_receipts(cursor, self._receipts)
        for run_id, attempt in self._withdrawn:
            Receipt.objects.filter(run=run_id, attempt=attempt).delete()
        # In one order, so that two processes' commits cannot deadlock.
        rows = [(*key, *sums.values()) for key, sums in sorted(self._sums.items())]
        tables.insert(cursor, _SPEND, (*_KEY, *_AMOUNTS), rows, _ADD)
        for comparison, sums in self._capped.items():
            cursor.execute(_ADD_TO_CAP, [sums["settled_microusd"], sums["held_microusd"], comparison])

    def _add(self, source: Source, day: str, receipt: ledger.Receipt, sign: int) -> None:
        if receipt.basis == "free" or receipt.model.startswith(DRILL_PREFIX):
            return
        sums = self._sums[source.payer, day, source.bundle, receipt.model]
        sums[f"{receipt.basis}_microusd"] += sign * receipt.charged("microusd")
        sums["held_tokens" if receipt.basis == "held" else "settled_tokens"] += sign * receipt.charged_tokens
        if source.comparison:
            column = "held_microusd" if receipt.basis == "held" else "settled_microusd"
            self._capped[source.comparison][column] += sign * receipt.charged("microusd")


def charge_in_full(run: Run) -> None:
    """For a run that no runner will end: what it holds may have been sent, and what waits never will be."""
    postings = Postings()
    source = Source(run.id, budgets.payer_of(run.tenant_id, run.owner), run.bundle, run.comparison)
    db.lock_shared_counts()
    for row in run.receipts.filter(basis="held"):
        held = row.load()
        postings.change(source, str(row.day or run.created_at.date()), held, ledger.unmeasured(held))
    with connection.cursor() as cursor:
        postings.write(cursor)
    PlaceInLine.objects.filter(run_id=run.id).delete()
