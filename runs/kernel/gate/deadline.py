"""A limit on time, held round one block."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

from runs.kernel.limits.meters import Meters


class Deadline:
    def __init__(self, meters: Meters, name: str, breach: Callable[[str], Exception]) -> None:
        """`breach` records that the time ran out, and returns what to raise."""
        self._meters, self._name, self._breach = meters, name, breach

    async def __aenter__(self) -> Self:
        self._started = time.monotonic()
        self._timeout = await asyncio.timeout((self._meters.value(self._name) or 0) / 1000).__aenter__()
        return self

    async def __aexit__(self, *error: Any) -> None:
        try:
            await self._timeout.__aexit__(*error)
        except TimeoutError:
            raise self._breach(self._name) from None
        finally:
            self._meters.note(self._name, round((time.monotonic() - self._started) * 1000))

    @property
    def seconds_left(self) -> float:
        return (self._timeout.when() or 0) - asyncio.get_running_loop().time()

    @contextmanager
    def stopped(self) -> Iterator[None]:
        seconds = self.seconds_left
        self._timeout.reschedule(None)
        try:
            yield
        finally:
            self._timeout.reschedule(asyncio.get_running_loop().time() + seconds)
