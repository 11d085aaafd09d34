"""The journal's statements. They are the hottest in Planter, so they skip the ORM's compiler, which costs ten
times what the database does. Rows go in many to a statement: each statement hands the GIL over and waits for it."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cache
from operator import attrgetter
from typing import Any

from django.db import connection
from django.db.backends.utils import CursorWrapper
from django.utils import timezone

from runs.kernel.record import events, ledger, transcript
from runs.kernel.record.ending import Ending
from runs.kernel.text import Json
from runs.models import Event, Receipt, Run, Session, TranscriptEntry
from runs.models.fields import json_text
from runs.models.money import RECEIPT_FIELDS
from runs.notices import causes
from runs.tracing import outbox

EntryRow = tuple[Any, ...]  # A `transcript.Entry` whose data is JSON text.
_CHUNK_SIZES = (128, 64, 32, 16, *range(8, 0, -1))
_receipt_values = attrgetter(*RECEIPT_FIELDS)
_SETTLED = [name for name in RECEIPT_FIELDS if not name.startswith(("attempt", "agent_id", "model", "reserved_"))]
_REPLACE_RECEIPT = f"(run_id, attempt) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in _SETTLED)}"


def now() -> str | datetime | None:
    return connection.ops.adapt_datetimefield_value(timezone.now())


def insert(
    cursor: CursorWrapper,
    table: str,
    columns: Iterable[str],
    rows: Sequence[Sequence[Any]],
    conflict: str = "DO NOTHING",
) -> int:
    """Returns how many rows went in. Doing nothing on a conflict makes a commit safe to repeat."""
    inserted = 0
    for chunk in _chunks(rows):
        statement = _insertion(table, tuple(columns), len(chunk), conflict)
        cursor.execute(statement, [*row for row in chunk])
        inserted += cursor.rowcount
    return inserted


@cache
def _insertion(table: str, columns: tuple[str, ...], rows: int, conflict: str) -> str:
    values = ",".join([f"({','.join(['%s'] * len(columns))})"] * rows)
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES {values} ON CONFLICT {conflict}"


def _chunks(rows: Sequence[Sequence[Any]]) -> Iterator[Sequence[Sequence[Any]]]:
    """Of a few sizes only: SQLite compiles a statement for each size, and keeps it with its last values."""
    start = 0
    for size in _CHUNK_SIZES:
        while len(rows) - start >= size:
            yield rows[start : start + size]
            start += size


def update(cursor: CursorWrapper, table: str, row_id: str, values: Json, condition: str = "") -> bool:
    assignments = ", ".join(f"{column} = %s" for column in values)
    cursor.execute(f"UPDATE {table} SET {assignments} WHERE id = %s {condition}", [*values.values(), row_id])
    return bool(cursor.rowcount)


def insert_events(cursor: CursorWrapper, rows: Iterable[tuple[str, events.Event, events.Slim | None]]) -> None:
    """Each with its session's id, and its slim form if it has one."""
    values = [(session_id, *event[:-1], *(slim or (event.payload, None))) for session_id, event, slim in rows]
    insert(cursor, Event._meta.db_table, ("session_id", *events.Event._fields, "entry"), values)


def insert_entries(cursor: CursorWrapper, rows: Sequence[EntryRow]) -> None:
    insert(cursor, TranscriptEntry._meta.db_table, transcript.Entry._fields, rows)


def upsert_receipts(cursor: CursorWrapper, rows: Iterable[tuple[str, str, ledger.Receipt]]) -> None:
    """Each with its run's id and its day. Only `Postings` calls this, which keeps `Spend` in step."""
    values = [(run_id, day, *_receipt_values(receipt)) for run_id, day, receipt in rows]
    insert(cursor, Receipt._meta.db_table, ("run_id", "day", *RECEIPT_FIELDS), values, _REPLACE_RECEIPT)


def close_run(cursor: CursorWrapper, run_id: str, session_id: str, last_seq: int, ending: Ending) -> None:
    error, usage = ending.error or {}, ending.usage
    row = {
        "status": "stopped",
        "ended_at": now(),
        "last_seq": last_seq,
        "outcome": ending.outcome,
        "cause": error.get("limit") or error.get("code"),
        "withheld": ending.withheld,
        "tokens": usage["prompt_tokens"] + usage["completion_tokens"],
        "charged_microusd": ending.charged_microusd,
        "read_nothing": ending.read_nothing,
        "partial": ending.partial,
        "waiting_since": None,
        "pause": None,
        "trips": json_text(ending.trips or None),
        "answer": ending.answer,
        **{name: json_text(getattr(ending, name)) for name in ("result", "error", "usage", "peaks", "failed_agents")},
    }
    if update(cursor, Run._meta.db_table, run_id, row, "AND ended_at IS NULL"):
        update(cursor, Session._meta.db_table, session_id, {"last_seq": last_seq})
        causes.run_ended(run_id, ending)
        outbox.run_ended(cursor, run_id)
