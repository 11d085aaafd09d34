"""The database, from the event loop: a few long-lived threads, each of which keeps its connection.

`database_sync_to_async` would reconnect for every call, which costs more than a model call does.
"""

import asyncio
import contextlib
import logging
import select
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from django.conf import settings
from django.db import InterfaceError, InternalError, OperationalError, connection

logger = logging.getLogger(__name__)
# Locked, full, or out of reach: it may pass. PostgreSQL's timeout on a silent transaction is an `InternalError`.
UNAVAILABLE = (OperationalError, InterfaceError, InternalError)
RETRY_SECONDS = 0.5
ON_POSTGRESQL = bool(settings.PLNT.database)
_SHARED_COUNTS_LOCK = 0x504C4E55


class Threads:
    def __init__(self, name: str, threads: int) -> None:
        self._executor = ThreadPoolExecutor(threads, thread_name_prefix=name)

    def __call__[T](self, function: Callable[..., T], *args: Any) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._executor, _guarded, function, args)


def _guarded[T](function: Callable[..., T], args: tuple[Any, ...]) -> T:
    if ON_POSTGRESQL and _was_hung_up_on():
        connection.close()
    try:
        # Django lets the driver's own error through when it closes a server-side cursor.
        with connection.wrap_database_errors if ON_POSTGRESQL else contextlib.nullcontext():
            return function(*args)
    except UNAVAILABLE:
        connection.close()  # It may be broken. The next call opens another.
        raise


def _was_hung_up_on() -> bool:
    """The server says nothing to an idle connection but goodbye, so this needs no round trip."""
    if connection.connection is None or connection.connection.closed:
        return connection.connection is not None
    unread = select.poll()
    unread.register(connection.connection, select.POLLIN)
    return bool(unread.poll(0))


call = Threads("db", threads=4)
# For what never writes. Writers that wait for a lock can hold every thread of `call`, and a kill must not wait too.
read = Threads("db-read", threads=4)


async def patiently[T](function: Callable[..., T], *args: Any, threads: Threads = call) -> T:
    """Wait out a database that is away."""
    while True:
        with contextlib.suppress(*UNAVAILABLE):
            return await threads(function, *args)
        await asyncio.sleep(RETRY_SECONDS)


async def read_patiently[T](function: Callable[..., T], *args: Any) -> T:
    return await patiently(function, *args, threads=read)


def lock_shared_counts() -> None:
    """Until the transaction ends. Budgets, quotas and the queue's length share one lock, so that commits which take
    them in different orders cannot deadlock. SQLite has one writer anyway."""
    if ON_POSTGRESQL:
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_SHARED_COUNTS_LOCK])


async def repeat(chore: Callable[[], Awaitable[None]], seconds: float) -> None:
    was_away = False
    while True:
        try:
            await chore()
            was_away = False
        except UNAVAILABLE as error:
            if not was_away:
                logger.warning("The database cannot be used: %s", str(error).partition("\n")[0])
            was_away = True
        except Exception:
            logger.exception("Housekeeping failed")
        await asyncio.sleep(seconds)
