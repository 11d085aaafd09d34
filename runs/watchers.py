"""Following a session's stored events by `seq`, live.

Events that this process has just committed are handed over directly. Whenever those do not continue exactly from a
watcher's cursor, it reads the table instead. So a watcher never sees a gap or a repeat, and one that falls behind
costs no more memory than one that keeps up.
"""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import filterfalse, groupby
from operator import attrgetter
from typing import Any

from django.db.models import OuterRef, Subquery
from pydantic_core import from_json

from runs import db
from runs.access import Caller
from runs.kernel.record.events import Draft, Event
from runs.models import Event as StoredEvent
from runs.models import Run, Session

Item = Event | Draft
PAGE_EVENTS = 500
MOST_WAITING_BYTES = 1_000_000
_ENDS_A_DRAFT = frozenset({"model_result", "model_error", "agent_finished", "run_stopped"})


class Watcher:
    def __init__(self, session_id: str, after: int) -> None:
        self.session_id, self.cursor = session_id, after
        self.idle = False  # As of the latest read: no run was live, and all had been read.
        self._waiting: list[Item] = []
        self._waiting_bytes = 0
        self._behind = False
        self._relayed: set[tuple[str, int]] = set()  # Model calls, by run and attempt, whose drafts have begun to come.
        self._over: set[tuple[str, int | None]] = set()  # Those known to have ended. None stands for all of a run's.
        self._wake = asyncio.Event()

    def offer(self, items: Sequence[Item]) -> None:
        self._waiting += items
        self._waiting_bytes += sum(200 + len(item[-1]) for item in items)
        self._wake.set()
        if self._waiting_bytes > MOST_WAITING_BYTES:
            self._take_waiting()
            self.nudge()

    def relay(self, draft: Draft) -> None:
        """From another process, so it may be ahead of the events that lead up to it, or behind those that end it."""
        call = draft.run_id, draft.attempt
        if call in self._over or (draft.run_id, None) in self._over:
            return
        if call not in self._relayed:
            self._relayed.add(call)
            self.nudge()
        self.offer([draft])

    def nudge(self) -> None:
        """There may be more in the table."""
        self._behind = True
        self._wake.set()

    def wake(self) -> None:
        """Make `read` return, if need be with nothing."""
        self._wake.set()

    async def read(self) -> list[Item]:
        """Wait for news. What comes back may be empty."""
        await self._wake.wait()
        self._wake.clear()
        self.idle = False
        return await self._from_table() if self._behind else self._from_memory()

    def _take_waiting(self) -> list[Item]:
        waiting, self._waiting, self._waiting_bytes = self._waiting, [], 0
        return waiting

    def _from_memory(self) -> list[Item]:
        items: list[Item] = []
        for item in self._take_waiting():
            if isinstance(item, Draft):
                items.append(item)
            elif item.seq == self.cursor + 1:
                self.cursor = item.seq
                items.append(item)
            else:
                self.nudge()
                break
        return join_drafts(items)

    async def _from_table(self) -> list[Item]:
        self._behind = False
        live, events = await db.read_patiently(_read_page, self.session_id, self.cursor)
        self.idle = not live and not events
        if not events:
            if self._waiting:
                self.wake()
            return []
        self.cursor = events[-1].seq
        self._waiting = [item for item in self._waiting if isinstance(item, Draft) or item.seq > self.cursor]
        self.nudge()  # The page may not have been the last.
        return join_drafts(item for event in events for item in (*self._drafts_ended_by(event), event))

    def _drafts_ended_by(self, event: Event) -> list[Item]:
        """Takes them from those that wait."""
        if event.kind not in _ENDS_A_DRAFT:
            return []
        attempt = from_json(event.payload).get("attempt") if event.kind.startswith("model_") else None
        if event.kind == "run_stopped":
            self._relayed, self._over = set(), {(event.run_id, None)}
        elif attempt is not None:
            self._over.add((event.run_id, attempt))

        def is_ended(item: Item) -> bool:
            if not isinstance(item, Draft) or item.run_id != event.run_id:
                return False
            return event.kind == "run_stopped" or (item.agent_id == event.agent_id and attempt in (None, item.attempt))

        ended = list(filter(is_ended, self._waiting))
        self._waiting = list(filterfalse(is_ended, self._waiting))
        return ended


def _read_page(session_id: str, after: int) -> tuple[bool, list[Event]]:
    # In this order: a run that has ended by the first query has all its events in the second.
    live = Run.objects.live().filter(session_id=session_id).exists()
    return live, StoredEvent.objects.filter(session_id=session_id, seq__gt=after).page(PAGE_EVENTS, MOST_WAITING_BYTES)


def join_drafts(items: Iterable[Item]) -> list[Item]:
    joined: list[Item] = []
    for kind, neighbours in groupby(items, type):
        if kind is Draft:
            joined += _joined(neighbours)
        else:
            joined += neighbours
    return joined


def _joined(drafts: Iterable[Any]) -> Iterator[Draft]:
    for writer, pieces in groupby(drafts, key=attrgetter("run_id", "agent_id", "attempt")):
        yield Draft._make([*writer, "".join(piece.text for piece in pieces)])


class Watchers:
    """All those of one process."""

    def __init__(self) -> None:
        self._by_session: dict[str, set[Watcher]] = {}

    def __iter__(self) -> Iterator[Watcher]:
        return (*group for group in self._by_session.values())

    @contextmanager
    def watch(self, session_id: str, after: int, *, is_new: bool = False) -> Iterator[Watcher]:
        """With `is_new`, the session has no events yet, which saves a query."""
        watcher = Watcher(session_id, after)
        if not is_new:
            watcher.nudge()
        self._by_session.setdefault(session_id, set()).add(watcher)
        try:
            yield watcher
        finally:
            self._by_session[session_id].discard(watcher)
            if not self._by_session[session_id]:
                del self._by_session[session_id]

    def offer(self, session_id: str, items: Sequence[Item]) -> None:
        for watcher in self._by_session.get(session_id, ()):
            watcher.offer(items)

    def relay(self, session_id: str, draft: Draft) -> None:
        for watcher in self._by_session.get(session_id, ()):
            watcher.relay(draft)

    def nudge(self, session_ids: Iterable[str]) -> None:
        for session_id in session_ids:
            for watcher in self._by_session.get(session_id, ()):
                watcher.nudge()

    async def poll(self, except_for: set[str]) -> None:
        """Catch what other processes have stored without word of it reaching this one."""
        if not (session_ids := list(self._by_session.keys() - except_for)):
            return
        for session_id, last_seq in await db.call(_last_seqs, session_ids):
            for watcher in self._by_session.get(session_id, ()):
                if watcher.cursor != (last_seq or 0):
                    watcher.nudge()


def _last_seqs(session_ids: list[str]) -> list[tuple[str, int | None]]:
    last = StoredEvent.objects.filter(session=OuterRef("id")).order_by("-seq").values("seq")[:1]
    return list(Session.objects.filter(id__in=session_ids).annotate(last=Subquery(last)).values_list("id", "last"))


_MAY_TURN_PRIVATE = frozenset({"run_started", "plan", "agent_spawned"})


async def follow(
    caller: Caller, watcher: Watcher, until_idle: bool = False, until_run: str = ""
) -> AsyncGenerator[tuple[list[Item], bool]]:
    """Yields each piece of news, which may be empty, and whether it is the last.

    It ends with the run `until_run`; with `until_idle`, once no run is live and all is read; and in any case
    rather than show someone else's run that has turned private.
    """
    while True:
        items = await watcher.read()
        for index, item in enumerate(items):
            if not isinstance(item, Event):
                continue
            if _turns_private(item) and not await db.read_patiently(caller.runs().filter(id=item.run_id).exists):
                yield items[:index], True
                return
            if item.kind == "run_stopped" and item.run_id == until_run:
                yield items[: index + 1], True
                return
            if item.kind == "run_stopped" and until_idle:
                watcher.nudge()
        is_last = watcher.idle and (until_idle or bool(until_run))
        yield items, is_last
        if is_last:
            return


def _turns_private(event: Event) -> bool:
    return event.kind in _MAY_TURN_PRIVATE and from_json(event.payload).get("private") is True
