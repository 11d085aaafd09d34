"""Getting the database ready for a command."""

import fcntl
import pkgutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import connection

from runs.config import bundles as library
from runs.kernel.errors import Refusal

SETUP_LOCK = 0x504C4E54


def prepare_database() -> None:
    """Migrate, and store the shipped bundles. Quick when there is nothing to do, and safe to do at the same time."""
    with _one_at_a_time():
        applied, known = _applied_migrations(), _known_migrations()
        if any(app == "runs" for app, _ in applied - known):
            raise Refusal("host/newer_data", "This data was written by a newer Planter. Upgrade, or restore a backup.")
        if known - applied:
            call_command("migrate", verbosity=0, skip_checks=True)
        library.store_shipped()


def has_database() -> bool:
    if connection.vendor == "sqlite" and not Path(connection.settings_dict["NAME"]).exists():
        return False
    return any(app == "runs" for app, _ in _applied_migrations())


def _applied_migrations() -> set[tuple[str, str]]:
    if "django_migrations" not in connection.introspection.table_names():
        return set()
    with connection.cursor() as cursor:
        cursor.execute("SELECT app, name FROM django_migrations")
        return set(cursor.fetchall())


def _known_migrations() -> set[tuple[str, str]]:
    """By file name. Loading them, as `migrate` does, would take a good part of the start."""
    return {
        (app.label, module.name)
        for app in apps.get_app_configs()
        for module in pkgutil.iter_modules([str(Path(app.path, "migrations"))])
    }


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    if connection.vendor == "sqlite":
        with (settings.PLNT.home / "setup.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            Path(connection.settings_dict["NAME"]).touch(mode=0o600)
            connection.cursor().execute("PRAGMA journal_mode=WAL")
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SET lock_timeout = 0; SET idle_in_transaction_session_timeout = 0")
        # Not a query that waits: a migration that builds an index concurrently would wait for that query in turn.
        while not cursor.execute("SELECT pg_try_advisory_lock(%s)", [SETUP_LOCK]).fetchone()[0]:
            time.sleep(0.05)
    try:
        yield
    finally:
        connection.close()  # Which frees the lock.
