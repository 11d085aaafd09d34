"""Long work on files, kept off the event loop.

A job is a generator that yields wherever it can pause. Jobs take short turns on threads of their own, so a long one
delays neither a short one nor the loop's default pool, and a cancelled one stops at the end of its turn. The next turn
goes to the tenant that has had the least time, so one tenant's many jobs wait only for each other.
"""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

type Job[T] = Generator[None, None, T]

_TURN_SECONDS = 0.02
_MAX_STARTED = 16  # A tenant's bulky job waits to start while it has this many under way.
_THREADS = 2  # Few, since each one competes with the event loop for the interpreter.


@dataclass
class _Waiting:
    job: Job[Any]
    result: Future[Any]


@dataclass
class _Tenant:
    seconds: float  # Of turns taken.
    started: deque[_Waiting] = field(default_factory=deque)
    bulky: deque[_Waiting] = field(default_factory=deque)  # Not yet started.
    running: int = 0

    def next_job(self) -> _Waiting | None:
        if self.bulky and len(self.started) + self.running < _MAX_STARTED:
            return self.bulky.popleft()
        return self.started.popleft() if self.started else None


class _Turns:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tenants: dict[str, _Tenant] = {}
        self._threads = ThreadPoolExecutor(_THREADS, "workspace")
        self._serving = 0

    def submit[T](self, job: Job[T], tenant: str, is_bulky: bool) -> Future[T]:
        result: Future[T] = Future()
        with self._lock:
            if tenant not in self._tenants:  # Level with the others: time spent idle earns nothing.
                self._tenants[tenant] = _Tenant(min((each.seconds for each in self._tenants.values()), default=0))
            queue = self._tenants[tenant].bulky if is_bulky else self._tenants[tenant].started
            queue.append(_Waiting(job, result))
            if self._serving < _THREADS:
                self._serving += 1
                self._threads.submit(self._serve)
        return result

    def _serve(self) -> None:
        while chosen := self._choose():
            name, waiting = chosen
            started = time.monotonic()
            is_over = _advance(waiting)
            with self._lock:
                tenant = self._tenants[name]
                tenant.seconds += time.monotonic() - started
                tenant.running -= 1
                if not is_over:
                    tenant.started.append(waiting)
                elif not (tenant.bulky or tenant.started or tenant.running):
                    del self._tenants[name]

    def _choose(self) -> tuple[str, _Waiting] | None:
        with self._lock:
            for name, tenant in sorted(self._tenants.items(), key=lambda item: item[1].seconds):
                if waiting := tenant.next_job():
                    tenant.running += 1
                    return name, waiting
            self._serving -= 1
            return None


_turns = _Turns()


async def in_turns[T](job: Job[T], tenant: str | None, *, is_bulky: bool = False) -> T:
    """A job `is_bulky` if it holds much memory or many open folders between its turns."""
    return await asyncio.wrap_future(_turns.submit(job, tenant or "", is_bulky))


def finish[T](job: Job[T]) -> T:
    """Run it here and now."""
    while not (result := _take_turn(job)):
        pass
    return result[0]


def _advance(waiting: _Waiting) -> bool:
    """One turn. Whether the job is over."""
    job, result = waiting.job, waiting.result
    try:
        if result.cancelled():
            job.close()
        elif not (done := _take_turn(job)):
            return False
        elif result.set_running_or_notify_cancel():
            result.set_result(done[0])
    except BaseException as error:
        if result.set_running_or_notify_cancel():
            result.set_exception(error)
    return True


def _take_turn[T](job: Job[T]) -> tuple[T] | None:
    until = time.monotonic() + _TURN_SECONDS
    try:
        while time.monotonic() < until:
            next(job)
    except StopIteration as done:
        return (done.value,)
    return None
