"""A runner's right to write, and how others can tell that its process has died.

On SQLite every process shares one machine, so a file lock tells exactly: the system frees it with the process, and
never while that is merely slow or asleep. On PostgreSQL each commit renews the runner's row by the database's
clock. One that falls silent has the row deleted, so a paused runner that wakes can write nothing.
"""

import fcntl
import os
import socket
import time
from datetime import datetime, timedelta
from pathlib import Path
from typing import IO

from django.conf import settings
from django.db import transaction
from django.db.backends.utils import CursorWrapper
from django.db.models import Q
from django.db.models.functions import Now
from django.utils.crypto import salted_hmac

from runs.db import ON_POSTGRESQL
from runs.kernel.errors import Refusal
from runs.models import Runner
from runs.models.fields import new_id


class LeaseLost(Exception):
    pass


def _key_label() -> str:
    return f"key {salted_hmac('runner', '', algorithm='sha256').hexdigest():.8}"


def _lock_file(runner_id: str) -> Path:
    return Path(settings.PLNT.home, "runners", runner_id)


class Lease:
    def __init__(self) -> None:
        self.id = new_id()
        self._seconds = settings.PLNT.lease_seconds
        self._lock: IO[str] | None = None
        self._taken = False
        self._renewed_at = self._in_touch_since = time.monotonic()
        self.take()
        if settings.PLNT.cluster:
            self._require_the_cluster_s_key()

    def take(self) -> None:
        """Unless it has been taken already. Outside a transaction."""
        if self._taken:
            return
        if not ON_POSTGRESQL and not self._lock:
            _lock_file(self.id).parent.mkdir(exist_ok=True)
            self._lock = _lock_file(self.id).open("w")
            fcntl.flock(self._lock, fcntl.LOCK_EX)
        name = f"{socket.gethostname():.150}, {_key_label()}, process {os.getpid()}"
        Runner.objects.bulk_create([Runner(id=self.id, name=name, seen_at=Now())], ignore_conflicts=True)
        self._taken = True

    def start_afresh(self) -> None:
        """Under another id, which owns none of the old one's runs."""
        self.id, self._taken = new_id(), False

    def renew(self, cursor: CursorWrapper) -> datetime | None:
        """First in each transaction, after which the row cannot be deleted. Returns a stamp for `was_committed`."""
        if not ON_POSTGRESQL:
            return None
        asked_at = time.monotonic()
        cursor.execute(
            f"UPDATE {Runner._meta.db_table} SET seen_at = clock_timestamp() WHERE id = %s RETURNING seen_at", [self.id]
        )
        if (row := cursor.fetchone()) is None:
            raise LeaseLost
        transaction.on_commit(lambda: self._note_renewal(asked_at))
        stamp: datetime = row[0]
        return stamp

    def was_committed(self, stamp: datetime) -> bool:
        """Of the latest transaction, whose connection broke. The lock waits for it, if it is still under way."""
        return Runner.objects.select_for_update().filter(id=self.id).values_list("seen_at", flat=True).first() == stamp

    @property
    def is_fresh(self) -> bool:
        """Whether it was renewed so lately that nobody can have revoked it."""
        return not ON_POSTGRESQL or time.monotonic() - self._renewed_at < self._seconds / 3

    def release(self) -> None:
        Runner.objects.filter(id=self.id).delete()
        if self._lock:
            _lock_file(self.id).unlink(missing_ok=True)
            self._lock.close()

    def revoke_the_dead(self) -> None:
        if not ON_POSTGRESQL:
            for runner in Runner.objects.exclude(id=self.id):
                if not _is_locked(_lock_file(runner.id)):
                    _lock_file(runner.id).unlink(missing_ok=True)
                    runner.delete()
        # Nobody can renew while the database is away, so the others get time to come back before they are judged.
        elif self.is_fresh and time.monotonic() - self._in_touch_since > self._seconds / 2:
            silent = Runner.objects.filter(self._silence())
            with transaction.atomic():
                unlocked = silent.select_for_update(skip_locked=True).values_list("id", flat=True)
                Runner.objects.filter(id__in=list(unlocked)).delete()

    def _silence(self) -> Q:
        return Q(seen_at__lt=Now() - timedelta(seconds=self._seconds))

    def _require_the_cluster_s_key(self) -> None:
        """With another, this process could read neither the stored credentials nor anyone's cookie."""
        if other := Runner.objects.exclude(self._silence()).exclude(name__contains=_key_label()).first():
            self.release()
            message = f"This process has another secret key than the cluster's ({other.name})."
            raise Refusal("host/wrong_secret_key", f"{message} Give all the same PLNT_HOME or PLNT_SECRET_KEY.")

    def _note_renewal(self, asked_at: float) -> None:
        if not self.is_fresh:
            self._in_touch_since = time.monotonic()
        self._renewed_at = asked_at


def _is_locked(path: Path) -> bool:
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
