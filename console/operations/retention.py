"""Removing old data, beside a live server.

A session and its runs go in one transaction, which looks again at whether they may. Their events and all else, which
nothing can then reach, follow in short transactions. Those that an interrupted prune leaves go with the next.
What they were charged stays in `Spend`, so no budget changes.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.contrib.sessions.models import Session as SignIn
from django.db import connection, transaction
from django.db.models import Exists, Model, OuterRef, Q, QuerySet
from django.utils import timezone

from console.operations import totals
from runs.comparing.retention import prune_comparisons
from runs.kernel.workspace import has_copy, prune_clones, prune_copies
from runs.models import (
    Approval,
    Event,
    Receipt,
    Run,
    SearchEntry,
    Session,
    Setup,
    SignInTries,
    TranscriptEntry,
    VisitorRuns,
    Workspace,
)
from runs.models.fields import id_floor
from runs.models.outbox import Notice, PendingTrace
from runs.models.outside import OutsideRun, ReplyMark

COPY_DAYS = 30  # When no retention is set.
NOTICE_DAYS = 35  # Longer than a budget's period, in which a notice's row keeps it from being sent again.
SESSIONS_PER_BATCH, ROWS_PER_BATCH = 100, 900


@dataclass
class Pruned:
    copies: list[str]
    unfetched: list[str]
    clones: int
    expired: int
    sessions: int = 0
    runs: int = 0
    comparisons: int = 0


def prune(days: int | None, *, force: bool = False, dry_run: bool = False) -> Pruned:
    home, now, live = settings.PLNT.home, timezone.now(), Run.objects.live()
    copy_age = timedelta(COPY_DAYS if days is None else days).total_seconds()
    copies, unfetched = prune_copies(home, copy_age, set(live.values_list("session", flat=True)), force, dry_run)
    expired: list[QuerySet[Any]] = [
        SignIn.objects.filter(expire_date__lt=now),
        SignInTries.objects.filter(expires_at__lt=now),
        VisitorRuns.objects.filter(expires_at__lt=now),
        Notice.objects.filter(due_at=None, created_at__lt=now - timedelta(NOTICE_DAYS)),
    ]
    pruned = Pruned(
        copies,
        unfetched,
        clones=prune_clones(home, _urls_in_use(), dry_run),
        expired=sum(rows.count() if dry_run else _delete_gently(rows, "pk") for rows in expired),
    )
    if days is not None:
        _prune_sessions(now - timedelta(days), pruned, dry_run)
        pruned.comparisons = prune_comparisons(now - timedelta(days), dry_run=dry_run)
    return pruned


def _urls_in_use() -> list[str]:
    recipes = Setup.objects.filter(id__in=Run.objects.live().values("setup")).values_list("recipe", flat=True)
    of_live_runs = [recipe["place"]["location"] for recipe in recipes if recipe["place"]]
    return [*Workspace.objects.values_list("git", flat=True), *of_live_runs]


def _prune_sessions(cutoff: datetime, pruned: Pruned, dry_run: bool) -> None:
    floor, uncopied = id_floor(max(0, cutoff.timestamp())), set(pruned.copies)
    recent = Run.objects.filter(Q(ended_at=None) | Q(ended_at__gte=cutoff), session=OuterRef("pk"))
    removable = Session.objects.filter(~Exists(recent), id__lt=floor)
    for batch in _batches(removable):
        # A copy that was spared keeps its session, through which its patch is downloaded.
        ids = [id for id in batch if id in uncopied or not has_copy(settings.PLNT.home, id)]
        if dry_run:
            sessions, runs = len(ids), Run.objects.filter(session__in=ids).count()
        else:
            sessions, runs = _in_turn(_delete_sessions, removable, ids)
        pruned.sessions += sessions
        pruned.runs += runs
    if not dry_run:
        sessionless = ~Exists(Session.objects.filter(id=OuterRef("session_id")))
        _delete_gently(Event.objects.filter(sessionless, session_id__lt=floor), "session_id", "seq")
        runless = ~Exists(Run.objects.filter(id=OuterRef("run_id")))
        _delete_gently(Receipt.objects.filter(runless, run_id__lt=floor), "run_id", "attempt")
        _delete_gently(TranscriptEntry.objects.filter(runless, run_id__lt=floor), "run_id", "number")
        _delete_gently(PendingTrace.objects.filter(runless, run_id__lt=floor), "run_id")
        _delete_gently(Approval.objects.filter(runless, run_id__lt=floor), "run_id")


@transaction.atomic
def _delete_sessions(removable: QuerySet[Session], ids: list[str]) -> tuple[int, int]:
    # Two statements: on PostgreSQL only the second sees a run that was stored while the first waited for its lock.
    locked = list(Session.objects.filter(id__in=ids).select_for_update().values_list("id", flat=True))
    ids = list(removable.filter(id__in=locked).values_list("id", flat=True))
    runs = Run.objects.filter(session__in=ids)
    totals.carry_forward(runs)
    for model in SearchEntry, OutsideRun, ReplyMark:
        model.objects.filter(run__in=runs).delete()
    run_count = _delete(Run, "session_id", ids)
    return _delete(Session, "id", ids), run_count


def _delete_gently(rows: QuerySet[Any], *order: str) -> int:
    """`order` is that of an index, along which the batches move."""
    deleted, rest = 0, rows
    while batch := list(rest.order_by(*order).values_list("pk", order[0])[:ROWS_PER_BATCH]):
        deleted += _in_turn(_delete, rows.model, rows.model._meta.pk.column, [pk for pk, _ in batch])
        rest = rows.filter(**{f"{order[0]}__gte": batch[-1][1]})
    return deleted


def _batches(sessions: QuerySet[Session]) -> Iterator[list[str]]:
    ids, batch = sessions.order_by("id").values_list("id", flat=True), [""]
    while batch := list(ids.filter(id__gt=batch[-1])[:SESSIONS_PER_BATCH]):
        yield batch


def _delete(model: type[Model], column: str, values: list[Any]) -> int:
    """One statement. `delete` would load each row, and take all of a session's events along at once."""
    if not values:
        return 0
    marks = ",".join("%s" for _ in values)
    with connection.cursor() as cursor:
        cursor.execute(f"DELETE FROM {model._meta.db_table} WHERE {column} IN ({marks})", values)
        return int(cursor.rowcount)


def _in_turn[T](write: Callable[..., T], *args: Any) -> T:
    """Then rest for longer than it took. SQLite has no queue: a waiting writer gets in only if it finds a gap."""
    started = time.monotonic()
    result = write(*args)
    time.sleep(2 * (time.monotonic() - started))
    return result
