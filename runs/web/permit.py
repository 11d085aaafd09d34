"""A connection's right to go on hearing. It is asked before everything that a stream or socket sends.

Whatever ends that right (a revoked key, a removed member, a sign-out) changes the configuration's version. So while
the version stands, a permit holds, and nobody's rights are looked up again.

On one machine the server makes those changes itself, and knows of them with no query. On PostgreSQL any process may,
so the version is read anew after the news has come: one query for all the connections that have news at that moment.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import ClassVar, Self

from runs import db
from runs.config.cache import ConfigCache
from runs.kernel.errors import Refusal
from runs.runner.consumer import runner

POLL_SECONDS = 0.25  # How soon a silent connection ends, and a change made from a shell is seen.
RENEW_SECONDS = 60  # A sign-in also runs out by itself.


class Permit:
    _open: ClassVar[set[Permit]] = set()
    _poller: ClassVar[asyncio.Task[None] | None] = None

    def __init__(
        self, check: Callable[[ConfigCache], object], wake: Callable[[], None], checked_at: ConfigCache | None = None
    ) -> None:
        """`check` may query, and raises `Refusal` once the right is gone. `wake` makes the holder ask `holds` soon."""
        self._check, self._wake = check, wake
        self._checked_at = checked_at
        self._renew_at = time.monotonic() + RENEW_SECONDS

    def __enter__(self) -> Self:
        Permit._open.add(self)
        if Permit._poller is None or Permit._poller.done():
            Permit._poller = runner().spawn(Permit._wake_the_doubtful())
        return self

    def __exit__(self, *_: object) -> None:
        Permit._open.discard(self)

    async def holds(self) -> bool:
        if db.ON_POSTGRESQL:
            try:
                await ConfigCache.read()
            except db.UNAVAILABLE:
                self.doubt()
        if self._is_in_doubt():
            try:
                self._checked_at = await db.read_patiently(self._check_now)
            except Refusal:
                return False
            self._renew_at = time.monotonic() + RENEW_SECONDS
        return True

    def doubt(self) -> None:
        """For a change that is not one of configuration, such as a run's turning private."""
        self._checked_at = None

    def _is_in_doubt(self) -> bool:
        if self._checked_at is None or not self._checked_at.is_latest:
            return True
        return time.monotonic() > self._renew_at

    def _check_now(self) -> ConfigCache:
        version = ConfigCache.current()  # First, so that a change during the check is not taken as seen.
        self._check(version)
        return version

    @classmethod
    async def _wake_the_doubtful(cls) -> None:
        while cls._open:
            await asyncio.sleep(POLL_SECONDS)
            with contextlib.suppress(*db.UNAVAILABLE):
                await ConfigCache.read()
            for permit in cls._open:
                if permit._is_in_doubt():
                    permit._wake()
