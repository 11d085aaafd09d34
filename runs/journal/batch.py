"""What one commit holds, and writing it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db import connection, transaction
from django.db.backends.utils import CursorWrapper

from runs.journal import tables
from runs.journal.draws import Draw, Round
from runs.journal.lease import Lease
from runs.kernel.errors import Refusal, Stop
from runs.kernel.record.ending import Ending
from runs.kernel.record.events import Event, Slim
from runs.models import Run


@dataclass(slots=True)
class Part:
    """One run's part of a commit. It is kept until it is stored, however long that takes."""

    run_id: str
    session_id: str
    events: list[Event] = field(default_factory=list)
    slims: dict[int, Slim] = field(default_factory=dict)  # By `seq`: what is stored in place of an event's payload.
    entries: list[tables.EntryRow] = field(default_factory=list)
    writes: list[Callable[[], object]] = field(default_factory=list)  # The rare ones, made after its events.
    closed: list[Draw] = field(default_factory=list)  # Settled, or given up.
    changes: dict[str, Any] = field(default_factory=dict)  # To the run's row.
    ending: Ending | None = None
    waiters: list[asyncio.Future[None]] = field(default_factory=list)


@dataclass(slots=True)
class Call:
    """A function to run inside a commit. It takes effect once at most. It may refuse, if it has written nothing."""

    function: Callable[[], Any]
    future: asyncio.Future[Any] | None
    keep: bool = False  # It is made even after its caller has been told that the database is away.
    result: Any = None
    refusal: Exception | None = None


@dataclass(slots=True)
class Batch:
    parts: dict[str, Part] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    round: Round = field(default_factory=Round)
    _stamp: datetime | None = None  # The lease's, from the latest attempt.

    def __bool__(self) -> bool:
        return bool(self.parts or self.calls or self.round.accounts)

    def split(self) -> list[Batch]:
        calls = [Batch(calls=[call]) for call in self.calls]
        parts = [Batch({run_id: part}) for run_id, part in self.parts.items()]
        return [*calls, *parts, *(Batch(round=part) for part in self.round.split())]

    def write(self, lease: Lease) -> None:
        """Safe to repeat, even if the connection broke while the commit was on its way."""
        lease.take()
        with transaction.atomic(), connection.cursor() as cursor:
            if self._stamp and lease.was_committed(self._stamp):
                return
            self._stamp = lease.renew(cursor)
            for call in self.calls:
                try:
                    call.result, call.refusal = call.function(), None
                except (Refusal, Stop) as refusal:
                    call.refusal = refusal
            self._write_parts(cursor)
            # Last, since it locks rows that other processes' commits want too.
            self.round.write(cursor, [*part.closed for part in self.parts.values()])

    def _write_parts(self, cursor: CursorWrapper) -> None:
        parts = self.parts.values()
        tables.insert_events(
            cursor, ((p.session_id, event, p.slims.get(event.seq)) for p in parts for event in p.events)
        )
        tables.insert_entries(cursor, [*part.entries for part in parts])
        for part in parts:
            if part.changes:
                tables.update(cursor, Run._meta.db_table, part.run_id, part.changes, "AND ended_at IS NULL")
            for write in part.writes:
                write()
            if part.ending:
                tables.close_run(cursor, part.run_id, part.session_id, part.events[-1].seq, part.ending)
