"""The group commit.

Guarantees: a run's events are stored in order and without a gap; nobody is shown an event, and no waiter goes on,
until it is stored. While the database is locked, full or out of reach, waiters are held, so their runs spend nothing
more. If it stays so, they are told, which ends those runs. What they recorded is kept and tried again.
"""

import asyncio
import contextvars
import logging
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from django.conf import settings

from runs import db
from runs.journal.batch import Batch, Call, Part
from runs.journal.draws import Account, Draw
from runs.journal.lease import Lease, LeaseLost
from runs.kernel.errors import Stop

logger = logging.getLogger(__name__)
LINGER_SECONDS = 0.004  # How long events wait for the reservation that usually follows them.
MOST_JOINING_SECONDS = 0.04
QUIET_TURNS = 6  # Of the event loop. A reply takes nearly as many from its socket to the next reservation.
STORAGE_FAILED = "host/storage_failed"

_lane = db.Threads("journal", threads=1)


class CommitListener(Protocol):
    def stored(self, parts: list[Part]) -> None: ...

    def unstorable(self, run_id: str) -> None:
        """Nothing more of this run can be stored by this journal."""

    def lease_lost(self) -> None:
        """Nor of any other run that has started so far."""


class Journal:
    def __init__(self, lease: Lease, audience: CommitListener) -> None:
        self.lease, self._audience = lease, audience
        # A server may be restarting. SQLite does its own waiting, for a lock.
        self._patience = settings.PLNT.lease_seconds if db.ON_POSTGRESQL else 0
        self._loop = asyncio.get_running_loop()
        self._batch = Batch()
        self._timer: asyncio.TimerHandle | None = None
        self._due = asyncio.Event()
        self._task = self._loop.create_task(self._commit_forever(), context=contextvars.Context())

    def part(self, run_id: str, session_id: str) -> Part:
        """The run's part of the next commit, which will follow shortly."""
        part = self._batch.parts.get(run_id)
        if part is None:
            part = self._batch.parts[run_id] = Part(run_id, session_id)
            if self._timer is None and not self._due.is_set():
                self._timer = self._loop.call_later(LINGER_SECONDS, self._due.set)
        return part

    def stored(self, part: Part) -> asyncio.Future[None]:
        """Commit now. Raises `Stop` if that fails."""
        part.waiters.append(self._loop.create_future())
        self._due.set()
        return part.waiters[-1]

    def call[T](self, function: Callable[..., T], *args: Any, keep: bool = False) -> asyncio.Future[T]:
        """Run `function` in the next commit. Raises what it refuses with, or `Stop` if the commit fails."""
        future = self._loop.create_future()
        self._batch.calls.append(Call(partial(function, *args), future, keep))
        self._due.set()
        return future

    def draw(self, draw: Draw) -> None:
        """Have it judged in the next commit, which starts now."""
        self._batch.round.new.append(draw)
        self.review(draw.account)

    def review(self, account: Account, *, now: bool = True) -> None:
        """Read its budgets afresh in the next commit, and judge the calls that wait for them."""
        self._batch.round.accounts[account.payer] = account
        if now:
            self._due.set()

    def close(self) -> None:
        self._task.cancel()

    async def _commit_forever(self) -> None:
        while True:
            await self._due.wait()
            await self._let_others_join()
            if self._timer:
                self._timer.cancel()
            batch, self._batch, self._timer = self._batch, Batch(), None
            try:
                if batch:
                    await self._commit(batch)
            except LeaseLost:
                self._start_afresh(batch)

    async def _let_others_join(self) -> None:
        """Much of a commit's cost is the same however many runs share it, and its thread competes with theirs for the
        interpreter. So it waits while runs keep joining. A process with little to do passes in microseconds."""
        until, quiet_turns = self._loop.time() + MOST_JOINING_SECONDS, 0
        self._due.clear()
        while quiet_turns < QUIET_TURNS and self._loop.time() < until:
            await asyncio.sleep(0)
            quiet_turns = 0 if self._due.is_set() else quiet_turns + 1
            self._due.clear()

    async def _commit(self, batch: Batch) -> None:
        try:
            await self._write(batch)
        except LeaseLost:
            raise
        except Exception as error:
            if len(parts := batch.split()) > 1:
                for part in parts:  # One bad row must not cost the other runs their events.
                    await self._commit(part)
            else:
                logger.exception("A run's record was refused by the database")
                self._give_up(batch, _storage_failure(error))
        else:
            self._announce(batch)
            if not self.lease.is_fresh:  # That commit was slow, and the renewal in it is old already.
                self._batch.calls.append(Call(bool, None))
                self._due.set()

    async def _write(self, batch: Batch) -> None:
        """However long the database is away."""
        tell_waiters_at, logged = self._loop.time() + self._patience, False
        while True:
            try:
                return await _lane(batch.write, self.lease)
            except db.UNAVAILABLE as error:
                stop = _storage_failure(error)
            if not logged:
                logger.error(stop.message)
                logged = True
            if self._loop.time() >= tell_waiters_at:
                self._fail(batch, stop)
                self._fail(self._batch, stop)
            await asyncio.sleep(db.RETRY_SECONDS)

    def _start_afresh(self, batch: Batch) -> None:
        logger.error("This process was silent for too long. Its runs are lost; it goes on with new ones.")
        for unwritten in batch, self._batch:
            self._fail(unwritten, Stop.lost("This process was taken for dead, and its runs were closed."))
        self._batch = Batch()
        self._audience.lease_lost()
        self.lease.start_afresh()

    def _announce(self, batch: Batch) -> None:
        self._audience.stored(list(batch.parts.values()))
        batch.round.announce()
        for call in batch.calls:
            _resolve(call.future, call.result, call.refusal)
        for part in batch.parts.values():
            for waiter in part.waiters:
                _resolve(waiter)

    def _fail(self, batch: Batch, stop: Stop) -> None:
        for call in batch.calls:
            _resolve(call.future, error=stop)
        batch.calls = [call for call in batch.calls if call.keep]
        for draw in batch.round.new:
            draw.refuse(stop)
        for part in batch.parts.values():
            while part.waiters:
                _resolve(part.waiters.pop(), error=stop)

    def _give_up(self, batch: Batch, stop: Stop) -> None:
        self._fail(batch, stop)
        for run_id in batch.parts:
            if later := self._batch.parts.pop(run_id, None):
                self._fail(Batch({run_id: later}), stop)
            self._audience.unstorable(run_id)


def _storage_failure(error: Exception) -> Stop:
    cause = str(error).strip().partition("\n")[0]
    hint = "Check that the database is up, that its disk has room, and that no other program holds it locked."
    return Stop("error", STORAGE_FAILED, f"The database could not be written ({cause:.200}).", hint)


def _resolve(future: asyncio.Future[Any] | None, result: Any = None, error: Exception | None = None) -> None:
    if future is None or future.done():
        return
    if error:
        future.set_exception(error)
    else:
        future.set_result(result)
