"""Host calls that a program has started and will await.

Monty cannot cancel its tasks, or say which of them makes a call. But results go in one at a time, so whatever
runs next was waiting for that result, and belongs to the same `Group`. Stopping a group fails its calls.
"""

import asyncio
import heapq
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any


@dataclass(eq=False)
class Group:
    """The branches of one parallel call."""

    outer: Group | None = None
    depth: int = 0
    stopped: bool = False
    tasks: set[asyncio.Task[Any]] = field(default_factory=set)  # Those of inner groups too.

    def stop(self) -> None:
        if not self.stopped:
            self.stopped = True
            for task in self.tasks:
                task.cancel()

    def adopt(self, task: asyncio.Task[Any]) -> None:
        group: Group | None = self
        while group:
            group.tasks.add(task)
            task.add_done_callback(group.tasks.discard)
            if group.stopped:
                task.cancel()
            group = group.outer


@dataclass(frozen=True)
class Later:
    """The answer to a call that the program must await. It then goes on in `group`, or else where it was."""

    work: Coroutine[Any, Any, Any]
    group: Group | None = None
    order: int | None = None  # Those that have one go in before all others, the lowest first.


class Pending:
    def __init__(self) -> None:
        self.group = self._all = Group()  # That of the code that is running.
        self.sleeps = 0
        self.on_idle: Callable[[], None] | None = None  # Called when the program can go on only by a new result.
        self._done: asyncio.Queue[tuple[int, asyncio.Task[Any], Group]] = asyncio.Queue()
        self._ordered: list[tuple[int, int, asyncio.Task[Any], Group]] = []

    def start(self, call_id: int, later: Later) -> None:
        task, group = asyncio.create_task(later.work), later.group or self.group
        group.adopt(task)
        task.add_done_callback(_seen)
        if later.order is None:
            task.add_done_callback(lambda _: self._done.put_nowait((call_id, task, group)))
        else:
            heapq.heappush(self._ordered, (later.order, call_id, task, group))

    async def sleep(self, seconds: float) -> None:
        self.sleeps += 1
        try:
            await asyncio.sleep(seconds)
        finally:
            self.sleeps -= 1

    async def next(self) -> tuple[int, asyncio.Task[Any]]:
        if self._ordered:
            _, call_id, task, self.group = heapq.heappop(self._ordered)
            await asyncio.wait([task])
            return call_id, task
        if self.on_idle:
            await asyncio.sleep(0)  # A sleep that was just asked for has now begun.
            if self._done.empty() and not self.sleeps:
                self.on_idle()
        call_id, task, self.group = await self._done.get()
        return call_id, task

    async def abandon(self) -> None:
        """End the calls still running, and wait until each has recorded its end."""
        if self._all.tasks:
            self._all.stop()
            await asyncio.gather(*self._all.tasks, return_exceptions=True)


def _seen(task: asyncio.Task[Any]) -> None:
    if not task.cancelled():
        task.exception()  # Even if the program ends without it.
