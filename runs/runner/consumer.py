"""The consumer that runs agents. Each process has one: inside Daphne, in a worker, or in `planter run`."""

import asyncio
import contextlib
import contextvars
import logging
from collections.abc import Coroutine, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from channels.consumer import AsyncConsumer, get_handler_name
from django.conf import settings
from django.db.models import QuerySet

from runs import budgets, db
from runs.config.cache import ConfigCache
from runs.config.prepare import Prepared
from runs.journal import outside
from runs.journal.admission import NewRun, claim, claimable, overloaded
from runs.journal.batch import Part
from runs.journal.draws import Account
from runs.journal.lease import Lease
from runs.journal.recorder import JournalRecorder
from runs.journal.writer import Journal
from runs.kernel import run as kernel
from runs.kernel.errors import Refusal, Stop
from runs.kernel.gateway.visit import Visit
from runs.kernel.record.ending import Ending
from runs.kernel.record.events import Draft
from runs.kernel.record.past import Past, Pause
from runs.kernel.terms.terms import RunSpec
from runs.kernel.text import Json
from runs.models import Run
from runs.record import past_of
from runs.runner.broadcast import Broadcast
from runs.runner.housekeeping import Housekeeper
from runs.runner.places import Places
from runs.watchers import Watchers

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.2


class DirectDispatch:
    """Channels closes old database connections before each message, on another thread. Planter's consumers reach
    the database through `runs.db` alone, so that would be a wasted hop."""

    async def dispatch(self, message: Json) -> None:
        await getattr(self, get_handler_name(message))(message)


@dataclass(eq=False)
class HostedRun:
    session_id: str
    run: kernel.RunTask
    recorder: JournalRecorder
    turn: asyncio.Event
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    failure: Json | None = None  # Its ending's error.
    has_paused: bool = False
    visit: Visit | None = None  # Of an outside agent, whose `past` comes with it.
    past: Past | None = None

    @property
    def error(self) -> str | None:
        return self.failure["message"] if self.failure else None

    def stop(self, stop: Stop) -> bool:
        self.turn.set()  # A queued run leaves the queue to record its end.
        return self.run.stop(stop)

    async def until_it_leaves(self) -> bool:
        """Whether it has ended, rather than paused."""
        await self.ended.wait()
        return not self.has_paused


class RunnerConsumer(DirectDispatch, AsyncConsumer):  # type: ignore[misc]
    current: RunnerConsumer | None = None

    def __init__(self, lease: Lease) -> None:
        self.lease, self.journal = lease, Journal(lease, self)
        self.watchers = Watchers()
        self.hosted: dict[str, HostedRun] = {}
        self.closing = False
        self.serves = False  # Whether it takes up any run that a decision has brought back: a lone server does.
        self.keeps_waiting_runs = False  # A command does, since its run needs the command's environment.
        self.broadcast = Broadcast(self.dispatch) if settings.PLNT.cluster else None
        self._places = Places(settings.PLNT.max_live_runs, settings.PLNT.max_queued_runs)
        self._account_of = cache(Account)  # One for each payer.
        self._config: ConfigCache | None = None
        self._admitting: list[str] = []
        self._place_freed = asyncio.Event()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._housekeeper = Housekeeper(self.journal, self.holds, self.announce)
        self._services = [self.spawn(each.serve()) for each in (self._housekeeper, self.broadcast) if each]
        self._services.append(self.spawn(db.repeat(self._review_lines, POLL_SECONDS)))
        self._services.append(self.spawn(db.repeat(self._poll, POLL_SECONDS * (5 if self.broadcast else 1))))
        self._services.append(self.spawn(db.repeat(self._close_forgotten, 2)))

    @classmethod
    async def start(cls) -> RunnerConsumer:
        cls.current = cls(await db.call(Lease))
        return cls.current

    async def shut_down(self, cause: str, seconds: float = 5) -> None:
        """End every run here as lost. Any that cannot be stored in time is closed by the next process to look."""
        self.closing = True
        with contextlib.suppress(TimeoutError, Stop, *db.UNAVAILABLE):
            async with asyncio.timeout(seconds):
                while self.load:
                    for hosted in list(self.hosted.values()):
                        if hosted.visit and hosted.visit.is_idle:
                            hosted.visit.leave()  # It goes on with its agent's next call.
                        else:
                            hosted.stop(Stop.lost(cause))
                    await asyncio.sleep(0.01)
                await self.journal.call(bool)  # Whatever is still unwritten goes with it.
                self._services[0].cancel()  # Or the housekeeper would renew the lease.
                await db.call(self.lease.release)
        for task in self._services:
            task.cancel()
        await asyncio.wait(self._services, timeout=1)
        self.journal.close()
        type(self).current = None

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """A task that outlives the request that asked for it, and carries none of its context."""
        task = asyncio.create_task(work, context=contextvars.Context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    @property
    def load(self) -> int:
        """The runs that are here, queued or not, and those on their way in."""
        return len(self.hosted) + len(self._admitting)

    def holds(self, run_id: str) -> bool:
        return run_id in self.hosted or run_id in self._admitting

    async def until_there_is_room(self) -> None:
        await self.until_load_is_below(settings.PLNT.max_live_runs)

    async def until_load_is_below(self, runs: int) -> None:
        while self.load >= runs:
            self._place_freed.clear()
            await self._place_freed.wait()

    # Messages.

    async def run_start(self, message: Json) -> None:
        """Host a queued run, unless another runner or a kill has won it."""
        run_id = message["run_id"]
        with contextlib.suppress(Stop), self._admission(run_id):  # If it is still queued, it will be offered again.
            if not self.closing and (won := await self.journal.call(self._claim, run_id)):
                spec, payer, is_capped = won
                self._account_of(payer).is_capped = is_capped
                turn = self._places.take(payer) if self.serves else None
                self._host(spec, payer, turn or self._places.start(payer), None, was_queued=False)

    def _claim(self, run_id: str) -> tuple[RunSpec, str, bool] | None:
        won = claim(run_id, self.lease.id)
        return won and (*won, budgets.is_capped(won[1]))

    async def take_up_decided(self) -> None:
        """Host the runs that waited for a person, and are this process's to take. A cluster's come by its queue."""
        room = settings.PLNT.max_live_runs + settings.PLNT.max_queued_runs - self.load
        if not (self.serves or self.keeps_waiting_runs):
            return
        ready = _ready_to_take(self.lease.id, self.serves)
        run_ids = await db.read(lambda: list(ready[: max(1, room)]))
        await asyncio.gather(*(self.run_start({"run_id": run_id}) for run_id in run_ids if not self.holds(run_id)))

    async def run_kill(self, message: Json) -> bool:
        hosted = self.hosted.get(message["run_id"])
        return bool(hosted and hosted.stop(Stop.requested(message["by"])))

    async def run_wanted(self, message: Json) -> None:
        if (hosted := self.hosted.get(message["run_id"])) and hosted.visit:
            hosted.visit.leave()

    async def sessions_more(self, message: Json) -> None:
        self.watchers.nudge(message["sessions"])
        for session_id, *draft in message["drafts"]:
            self.watchers.relay(session_id, Draft(*draft))

    async def _poll(self) -> None:
        """Stands behind the channel layer, and is all that there is between the processes of one machine."""
        await self.watchers.poll(except_for={hosted.session_id for hosted in self.hosted.values()})
        await self.take_up_decided()
        if self.hosted:
            for run_id, by in await db.read(lambda: list(_to_kill(self.lease.id).all())):
                await self.run_kill({"run_id": run_id, "by": by})

    async def _close_forgotten(self) -> None:
        self.announce(await db.call(outside.close_forgotten))

    async def _review_lines(self) -> None:
        """Room also comes from other processes' calls, from a changed budget, and from a new day."""
        if not self.hosted:
            return
        config = await ConfigCache.read()
        for account in map(self._account_of, self._places.payers):
            if account.waiting or config is not self._config:
                self.journal.review(account)
        self._config = config

    # Hosting.

    async def accept(
        self, new: NewRun, prepared: Prepared, program: kernel.Program | None = None, visit: Visit | None = None
    ) -> None:
        """Store a new run as this runner's, and start it or queue it."""
        self._refuse_if_closing()
        turn = self._places.take(new.payer)
        if turn is None:
            raise overloaded()
        status = "running" if turn.is_set() else "queued"
        with self._admission(new.id):
            try:
                self.journal.review(self._account_of(new.payer))
                spec = await self.journal.call(lambda: new.store(prepared, self.lease.id, status, None))
            except BaseException:
                self._places.leave(new.payer, turn)
                raise
            self._host(spec, new.payer, turn, program, was_queued=status == "queued", visit=visit)

    def accept_at_once(self, new: NewRun, prepared: Prepared, visit: Visit, *, is_capped: bool) -> HostedRun | None:
        """For a run that nothing stored can refuse. Its rows share the commit of its first reservation, which spares
        a waiting client one write to the disk. None if it would have to queue."""
        self._refuse_if_closing()
        if self.load >= settings.PLNT.max_live_runs:
            return None
        store = partial(new.store, prepared, self.lease.id, "running", None)
        self.journal.part(new.id, new.session_id).writes.append(store)
        self._account_of(new.payer).is_capped = is_capped
        spec = prepared.spec(new.id, new.session_id, new.text, None, 0, None)
        return self._host(spec, new.payer, self._places.start(new.payer), None, was_queued=False, visit=visit)

    async def take_up_idle(self, run_id: str, visit: Visit) -> HostedRun | None:
        """Host an outside agent's run again. It was admitted before, so it does not queue."""
        self._refuse_if_closing()
        with self._admission(run_id):
            won = await self.journal.call(outside.take_up, run_id, self.lease.id)
            if won is None:
                return None
            visit.standing = won.standing
            self._account_of(won.payer).is_capped = won.is_capped
            hosted = self._host(won.spec, won.payer, self._places.start(won.payer), None, was_queued=False, visit=visit)
            hosted.past = won.past
            return hosted

    def _refuse_if_closing(self) -> None:
        if self.closing:
            raise Refusal("host/stopping", "Planter is shutting down. Try again shortly.", 503)

    @contextlib.contextmanager
    def _admission(self, run_id: str) -> Iterator[None]:
        self._admitting.append(run_id)
        try:
            yield
        except Stop:
            if db.ON_POSTGRESQL and run_id not in self.hosted:
                self._housekeeper.abandoned.add(run_id)  # The commit may have gone through, with its answer lost.
            raise
        finally:
            self._admitting.remove(run_id)
            self._place_freed.set()

    def _host(
        self,
        spec: RunSpec,
        payer: str,
        turn: asyncio.Event,
        program: kernel.Program | None,
        *,
        was_queued: bool,
        visit: Visit | None = None,
    ) -> HostedRun:
        self._housekeeper.abandoned.discard(spec.run_id)  # An earlier claim of it may have failed.
        kind = outside.OutsideRecorder if visit else JournalRecorder
        recorder = kind(self.journal, spec, self._account_of(payer), self._show_draft)
        hosted = HostedRun(
            spec.session_id, kernel.RunTask(spec, recorder, visit.serve if visit else program), recorder, turn
        )
        if visit:
            hosted.visit, hosted.past = visit, Past()
        self.hosted[spec.run_id] = hosted
        self.spawn(self._see_through(spec, hosted, payer, was_queued))
        return hosted

    async def _see_through(self, spec: RunSpec, hosted: HostedRun, payer: str, was_queued: bool) -> None:
        run_id = spec.run_id
        try:
            await hosted.turn.wait()
            if was_queued:
                hosted.recorder.leave_queue()
            past = hosted.past or (await db.read_patiently(past_of, run_id) if spec.last_seq else Past())
            end = await hosted.run.execute(past)
            with contextlib.suppress(Stop):  # The journal keeps it, and tries again.
                await (self._pause(hosted, end) if isinstance(end, Pause) else self._end(run_id, hosted, end))
        except Exception:
            logger.exception("Run %s could not be ended", run_id)
            self.unstorable(run_id)
        finally:
            del self.hosted[run_id]
            hosted.ended.set()
            self._place_freed.set()
            self._places.leave(payer, hosted.turn)

    async def _end(self, run_id: str, hosted: HostedRun, ending: Ending) -> None:
        hosted.failure = ending.error
        await hosted.recorder.end(ending)
        logger.info("Run ended", extra={"run_id": run_id, "outcome": ending.outcome})

    async def _pause(self, hosted: HostedRun, pause: Pause) -> None:
        hosted.has_paused = True
        await hosted.recorder.pause(pause, self.lease.id if self.keeps_waiting_runs else None)
        self.announce([hosted.session_id])  # A kill that came meanwhile has ended it.

    # What the journal and recorders report.

    def stored(self, parts: list[Part]) -> None:
        for part in parts:
            self.watchers.offer(part.session_id, part.events)
        if self.broadcast and parts:
            self.broadcast.more(part.session_id for part in parts)

    def unstorable(self, run_id: str) -> None:
        self._housekeeper.abandoned.add(run_id)
        if hosted := self.hosted.get(run_id):
            hosted.recorder.cut_off = Stop.lost("Its record could no longer be stored.")
            hosted.stop(hosted.recorder.cut_off)

    def lease_lost(self) -> None:
        for run_id in self.hosted:
            self.unstorable(run_id)

    def announce(self, session_ids: list[str]) -> None:
        """These sessions have events that did not come through the journal."""
        self.watchers.nudge(session_ids)
        if self.broadcast and session_ids:
            self.broadcast.more(session_ids)

    def _show_draft(self, session_id: str, draft: Draft) -> None:
        self.watchers.offer(session_id, [draft])
        if self.broadcast:
            self.broadcast.draft(session_id, draft)


# These two are asked several times a second, and building a query costs more than running it.


@cache
def _ready_to_take(runner_id: str, takes_any: bool) -> QuerySet[Run, str]:
    ready = claimable(runner_id) if takes_any else claimable(runner_id).exclude(runner=None)
    return ready.order_by("id").values_list("id", flat=True)


@cache
def _to_kill(runner_id: str) -> QuerySet[Run, Any]:
    return Run.objects.active().filter(runner=runner_id).exclude(kill_by=None).values_list("id", "kill_by")


def runner() -> RunnerConsumer:
    if RunnerConsumer.current is None:
        raise Refusal("host/stopping", "This process runs nothing. Start Planter with `planter serve`.", 503)
    return RunnerConsumer.current
