"""A runner's right to write, and how others can tell that its process has died.

On SQLite every process shares one machine, so a file lock tells exactly: the system frees it with the process, and
never while that is merely slow or asleep. On PostgreSQL a runner renews its row by the database's clock. One that
falls silent has the row deleted, and each commit first checks for it, so a paused runner that wakes can write nothing.
"""

import fcntl
import os
import socket
from datetime import timedelta
from pathlib import Path
from typing import IO

from django.conf import settings
from django.db import connection
from django.db.backends.utils import CursorWrapper
from django.db.models.functions import Now

from runs.models import Runner
from runs.models.fields import new_id


class LeaseLost(Exception):
    pass


def _by_file_lock() -> bool:
    return connection.vendor == "sqlite"


def _lock_file(runner_id: str) -> Path:
    return Path(settings.PLNT.home, "runners", runner_id)


class Lease:
    def __init__(self) -> None:
        self.id = new_id()
        self._lock: IO[str] | None = None
        if _by_file_lock():
            _lock_file(self.id).parent.mkdir(exist_ok=True)
            self._lock = _lock_file(self.id).open("w")
            fcntl.flock(self._lock, fcntl.LOCK_EX)
        Runner.objects.create(id=self.id, name=f"{socket.gethostname():.150}, process {os.getpid()}", seen_at=Now())

    def confirm(self, cursor: CursorWrapper) -> None:
        """Inside a transaction. The row cannot be deleted until that ends."""
        if not self._lock:
            cursor.execute(f"SELECT 1 FROM {Runner._meta.db_table} WHERE id = %s FOR KEY SHARE", [self.id])
            if cursor.fetchone() is None:
                raise LeaseLost

    def renew(self) -> None:
        if not self._lock and not Runner.objects.filter(id=self.id).update(seen_at=Now()):
            raise LeaseLost

    def release(self) -> None:
        Runner.objects.filter(id=self.id).delete()
        if self._lock:
            _lock_file(self.id).unlink(missing_ok=True)
            self._lock.close()


def revoke_dead_leases() -> None:
    if not _by_file_lock():
        Runner.objects.filter(seen_at__lt=Now() - timedelta(seconds=settings.PLNT.lease_seconds)).delete()
        return
    for runner in Runner.objects.all():
        if not _is_locked(_lock_file(runner.id)):
            _lock_file(runner.id).unlink(missing_ok=True)
            runner.delete()


def _is_locked(path: Path) -> bool:
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
