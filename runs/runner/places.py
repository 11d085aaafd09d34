"""The places in which one process runs its runs, and the queue for them.

Payers take turns at each place that comes free. One with nothing running starts a run even when every place is taken,
so that no tenant can shut another out.
"""

import asyncio
from collections.abc import Iterable

Turn = asyncio.Event  # Set when the run may begin.


class Places:
    def __init__(self, most_running: int, most_queued: int) -> None:
        self._most_running = most_running
        self._most_queued = most_queued
        self._running: dict[str, set[Turn]] = {}
        self._queues: dict[str, dict[Turn, None]] = {}  # The payer whose turn is next comes first.
        self._running_count = 0
        self._queued_count = 0

    @property
    def payers(self) -> Iterable[str]:
        return self._running.keys()

    def take(self, payer: str) -> Turn | None:
        """A place, or one in the queue. None if that is full."""
        if payer not in self._running or self._running_count < self._most_running:
            return self.start(payer)
        if self._queued_count >= self._most_queued:
            return None
        turn = Turn()
        self._queues.setdefault(payer, {})[turn] = None
        self._queued_count += 1
        return turn

    def start(self, payer: str, turn: Turn | None = None) -> Turn:
        """Whether or not there is a place."""
        turn = turn or Turn()
        self._running.setdefault(payer, set()).add(turn)
        self._running_count += 1
        turn.set()
        return turn

    def leave(self, payer: str, turn: Turn) -> None:
        if turn in self._queues.get(payer, ()):
            self._unqueue(payer, turn)
            return
        self._running[payer].remove(turn)
        self._running_count -= 1
        if not self._running[payer]:
            del self._running[payer]
            if payer in self._queues:
                self._serve(payer)
        while self._queues and self._running_count < self._most_running:
            self._serve(next(iter(self._queues)))

    def _serve(self, payer: str) -> None:
        queue = self._queues[payer] = self._queues.pop(payer)  # To the back.
        turn = next(iter(queue))
        self._unqueue(payer, turn)
        self.start(payer, turn)

    def _unqueue(self, payer: str, turn: Turn) -> None:
        del self._queues[payer][turn]
        self._queued_count -= 1
        if not self._queues[payer]:
            del self._queues[payer]
