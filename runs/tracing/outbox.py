"""Which runs' traces are still to be sent. While tracing is off, nothing is stored."""

from django.conf import settings
from django.db import connection
from django.db.backends.utils import CursorWrapper
from django.utils import timezone

from runs.models.outbox import PendingTrace

_LONGEST_TRACEPARENT = 200
_FALL_DUE = (
    f"INSERT INTO {PendingTrace._meta.db_table} (run_id, due_at, tries) VALUES (%s, %s, 0) "
    "ON CONFLICT (run_id) DO UPDATE SET due_at = excluded.due_at"
)


def join(run_id: str, traceparent: str | None) -> None:
    """In the transaction that stores the run. As the W3C's rules ask, a header that cannot be one is ignored."""
    if not (traceparent and settings.PLNT.tracing):
        return
    if len(traceparent) <= _LONGEST_TRACEPARENT and traceparent.isascii() and traceparent.isprintable():
        PendingTrace.objects.create(run_id=run_id, traceparent=traceparent)


def run_ended(cursor: CursorWrapper, run_id: str) -> None:
    if settings.PLNT.tracing:
        cursor.execute(_FALL_DUE, [run_id, connection.ops.adapt_datetimefield_value(timezone.now())])
