"""Long work on files, kept off the event loop.

A job is a generator that yields wherever it can pause. Jobs take short turns on threads of their own, so a long one
delays neither a short one nor the loop's default pool, and a cancelled one stops at the end of its turn.
"""

import asyncio
import time
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
Job = Generator[None, None, T]

_TURN_SECONDS = 0.02
# Few, since each one competes with the event loop for the interpreter.
_threads = ThreadPoolExecutor(2, "workspace")


def finish(job: Job[T]) -> T:
    """Run it here and now."""
    while not (result := _take_turn(job)):
        pass
    return result[0]


async def in_turns(job: Job[T]) -> T:
    while True:
        turn = _threads.submit(_take_turn, job)
        try:
            if result := await asyncio.wrap_future(turn):
                return result[0]
        except asyncio.CancelledError:
            turn.add_done_callback(lambda _: _threads.submit(job.close))
            raise


def _take_turn(job: Job[T]) -> tuple[T] | None:
    until = time.monotonic() + _TURN_SECONDS
    try:
        while time.monotonic() < until:
            next(job)
    except StopIteration as done:
        return (done.value,)
    return None
