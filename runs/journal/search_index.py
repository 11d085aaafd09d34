"""Finding runs by any part of their message or their owner's name, whatever the case, in any script.

Case is folded here, since neither database does that beyond ASCII everywhere. The folded text is indexed by its
trigrams: by FTS5 on SQLite, and by a GIN index on PostgreSQL. Starting a run writes none of this. Runs are added
later, many at a time, by housekeeping and before each search.
"""

import math
import time
import unicodedata
import zlib

from django.db import connection, transaction
from django.db.models import Q

from runs import db
from runs.models import Run, SearchEntry
from runs.models.fields import id_floor

BATCH_RUNS, BATCH_CHARACTERS = 500, 500_000  # So that no run waits long for the write lock.
LATE_SECONDS = 3600  # A run can be stored after one with a later id: it waited for a lock, or its clock was behind.
MOST_CANDIDATES = 900


def fold(text: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def mentioning(text: str) -> Q:
    """A condition on runs."""
    catch_up(math.inf)
    wanted = fold(text)
    exactly = Q(search_entry__text__contains=wanted)
    if len(wanted) < 3:
        return exactly
    candidates = _candidates_by_gin(wanted) if db.ON_POSTGRESQL else _candidates_by_fts(wanted)
    if len(candidates) == MOST_CANDIDATES:  # So common that reading from the newest run soon fills a page.
        return exactly
    entries = SearchEntry.objects.filter(id__in=candidates, text__contains=wanted)
    return Q(id__in=list(entries.values_list("run", flat=True)))


def catch_up(most_seconds: float = 2) -> None:
    """Add the runs that have no entry yet, oldest first. A process that is told to stop waits for this to return."""
    deadline = time.monotonic() + most_seconds
    now = id_floor(time.time())
    newest = SearchEntry.objects.filter(run_id__lt=now).order_by("-run_id").values_list("run", flat=True).first()
    after = id_floor(max(0, int(newest[: len(now)], 16) / 1e6 - LATE_SECONDS)) if newest else ""
    while time.monotonic() < deadline and (batch := _entries_after(after)):
        SearchEntry.objects.bulk_create(batch, ignore_conflicts=True)
        after = batch[-1].run_id


def _entries_after(run_id: str) -> list[SearchEntry]:
    missing = Run.objects.filter(id__gt=run_id, search_entry=None).order_by("id")[:BATCH_RUNS]
    entries, characters = [], 0
    for missing_id, owner_name, message in missing.values_list("id", "owner_name", "message").iterator(50):
        text = fold(f"{owner_name}\n{message}")
        entries.append(SearchEntry(run_id=missing_id, text=text, trigrams=_hashed(text) if db.ON_POSTGRESQL else ""))
        characters += len(text)
        if characters > BATCH_CHARACTERS:
            break
    return entries


def _trigrams(text: str) -> set[str]:
    return {text[start : start + 3] for start in range(len(text) - 2)}


def _hashed(text: str) -> str:
    """Two trigrams with one hash only add a candidate."""
    return " ".join(f"{zlib.crc32(trigram.encode()) % 0x100000:x}" for trigram in _trigrams(text))


def _candidates_by_fts(wanted: str) -> list[int]:
    quoted = " ".join('"' + trigram.replace('"', '""') + '"' for trigram in _trigrams(wanted))
    return _candidates("SELECT rowid FROM runs_searchentry_fts WHERE runs_searchentry_fts MATCH %s", quoted)


@transaction.atomic
def _candidates_by_gin(wanted: str) -> list[int]:
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_seqscan = off")  # The planner takes splitting every row's text to be cheap.
    select = "SELECT id FROM runs_searchentry WHERE string_to_array(trigrams, ' ') @> string_to_array(%s, ' ')"
    return _candidates(select, _hashed(wanted))


def _candidates(select: str, trigrams: str) -> list[int]:
    with connection.cursor() as cursor:
        cursor.execute(f"{select} LIMIT {MOST_CANDIDATES}", [trigrams])
        return [entry_id for (entry_id,) in cursor.fetchall()]
