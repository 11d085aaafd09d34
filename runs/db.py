"""The database, from the event loop: a few long-lived threads, each of which keeps its connection.

`database_sync_to_async` would reconnect for every call, which costs more than a model call does.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from django.db import InterfaceError, OperationalError, connection

T = TypeVar("T")
UNAVAILABLE = (OperationalError, InterfaceError)  # Locked, full, or out of reach: it may pass.


class Lane:
    def __init__(self, name: str, threads: int) -> None:
        self._executor = ThreadPoolExecutor(threads, thread_name_prefix=name)

    def __call__(self, function: Callable[..., T], *args: Any) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._executor, _guarded, function, args)


def _guarded(function: Callable[..., T], args: tuple[Any, ...]) -> T:
    try:
        return function(*args)
    except UNAVAILABLE:
        connection.close()  # It may be broken. The next call opens another.
        raise


call = Lane("db", threads=4)
