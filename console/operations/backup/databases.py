"""Dumping and replacing each kind of database."""

import fcntl
import os
import shutil
import sqlite3
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from django.conf import settings
from django.db import connection, transaction
lazy from psycopg.conninfo import make_conninfo

from console.operations.backup.archive import invalid
from console.operations.migrate import SETUP_LOCK
from runs.kernel.errors import Refusal

Move = Callable[[Path, Path], None]  # A rename that is undone if the restore fails.


def _in_use() -> Refusal:
    message = "Another process is using this data. Stop every Planter server, worker and command, then restore."
    return Refusal("backup/in_use", message)


# Procrastinate has functions and types too. Array types have other names, and go with their members' type.
_DROPS_FOR_THE_QUEUE = """
    SELECT format('DROP ROUTINE IF EXISTS %s CASCADE', oid::regprocedure) FROM pg_proc
    WHERE starts_with(proname, 'procrastinate_') AND pg_function_is_visible(oid)
    UNION ALL
    SELECT format('DROP TYPE IF EXISTS %s CASCADE', oid::regtype) FROM pg_type
    WHERE starts_with(typname, 'procrastinate_') AND pg_type_is_visible(oid)
"""


class Sqlite:
    name = "SQLite"

    def __init__(self) -> None:
        self._file = Path(connection.settings_dict["NAME"])

    def dump(self, target: Path) -> None:
        with connection.cursor() as cursor:
            cursor.execute("VACUUM INTO %s", [str(target)])  # One read transaction, which holds up no writer.

    def check(self, dump: Path) -> None:
        try:
            with closing(sqlite3.connect(dump)) as database:
                database.execute("SELECT 1 FROM django_migrations")
                (verdict,) = database.execute("PRAGMA quick_check(1)").fetchone()
        except sqlite3.Error as error:
            verdict = error
        if verdict != "ok":
            raise invalid(f"its database is damaged ({verdict})")

    @contextmanager
    def alone(self) -> Iterator[None]:
        """By file locks, which still tell when the database is damaged or gone."""
        with ExitStack() as held:
            try:
                for lock in settings.PLNT.home / "setup.lock", *settings.PLNT.home.glob("runners/*"):
                    fcntl.flock(held.enter_context(lock.open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
                with suppress(FileNotFoundError):  # Each open connection has a lock on a part of this file.
                    fcntl.lockf(held.enter_context(self._file.open("r+b")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise _in_use() from None
            yield

    def has_data(self) -> bool:
        return self._file.exists()

    def replace(self, dump: Path, aside: Path, move: Move) -> None:
        for file in list(self._file.parent.glob(f"{self._file.name}*")):  # With its write-ahead log.
            move(file, aside / file.name)
        move(dump, self._file)


class Postgres:
    name = "PostgreSQL"

    def dump(self, target: Path) -> None:
        self._run("pg_dump", "--format=custom", f"--file={target}")

    def check(self, dump: Path) -> None:
        if failure := _failure_of("pg_restore", f"--file={os.devnull}", str(dump)):
            raise invalid(f"its database cannot be read ({failure})")

    @contextmanager
    def alone(self) -> Iterator[None]:
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT 1 FROM pg_stat_activity "
                "WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'"
            )
            if cursor.fetchone():
                raise _in_use()
            cursor.execute("SELECT pg_advisory_lock(%s)", [SETUP_LOCK])  # A process that starts now waits for it.
        with closing(connection):
            yield

    def has_data(self) -> bool:
        return bool(connection.introspection.table_names())

    def replace(self, dump: Path, aside: Path, move: Move) -> None:
        old = aside / "database.pgdump"
        if tables := connection.introspection.table_names():
            self._run("pg_dump", "--format=custom", f"--file={old}")
            _drop_everything(tables)
        try:
            self._load(dump)
        except BaseException:
            if tables:
                self._load(old)
            raise
        with connection.cursor() as cursor:  # Queued runs become orphans, which no worker takes.
            cursor.execute("UPDATE runs_run SET runner = 'restored' WHERE ended_at IS NULL")

    def _load(self, dump: Path) -> None:
        self._run("pg_restore", "--single-transaction", "--clean", "--if-exists", "--no-owner", "--no-acl", str(dump))

    def _run(self, program: str, *arguments: str) -> None:
        given = {
            name: value for name, value in connection.get_connection_params().items() if isinstance(value, str | int)
        }
        # In the environment, since any user can read a command line.
        secret = {"PGPASSWORD": str(given.pop("password"))} if "password" in given else {}
        if failure := _failure_of(
            program, "--no-password", f"--dbname={make_conninfo('', **given)}", *arguments, **secret
        ):
            raise Refusal("backup/failed", failure)


@transaction.atomic
def _drop_everything(tables: list[str]) -> None:
    """pg_restore would leave what a later release has added, and migrating again would then fail on it."""
    with connection.cursor() as cursor:
        cursor.execute(f"DROP TABLE {', '.join(map(connection.ops.quote_name, tables))} CASCADE")
        cursor.execute(_DROPS_FOR_THE_QUEUE)
        for (statement,) in cursor.fetchall():
            cursor.execute(statement)


def _failure_of(program: str, *arguments: str, **environment: str) -> str | None:
    if not shutil.which(program):
        message = f"This needs the program {program}. Install PostgreSQL's client, of the server's major version."
        raise Refusal("backup/failed", message)
    done = subprocess.run(
        [program, *arguments], env=os.environ | environment, capture_output=True, text=True, errors="replace"
    )
    return (done.stderr.strip()[:500] or f"{program} failed") if done.returncode else None


def configured_database() -> Sqlite | Postgres:
    return Sqlite() if connection.vendor == "sqlite" else Postgres()
