"""Which run a call belongs to: one that is here, one that is idle or elsewhere, one that was stopped, or a new one."""

import asyncio
import logging
from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.db.models import Max
from django.utils import timezone

from runs import db, service
from runs.access import Caller
from runs.config.bundles import GATEWAY
from runs.config.cache import ConfigCache
from runs.config.prepare import SessionOptions
from runs.gateway import terms
from runs.journal import outside
from runs.kernel.errors import Refusal, Stop
from runs.kernel.gateway.bounds import Bound
from runs.kernel.gateway.exchange import Exchange
from runs.kernel.gateway.marks import keys_followed_by
from runs.kernel.gateway.outgoing import check_sendable
from runs.kernel.gateway.scribe import Standing
from runs.kernel.gateway.visit import Visit
from runs.kernel.record.transcript import ROOT, fingerprint
from runs.models import Run, TranscriptEntry
from runs.models.outside import IDLE, OutsideRun
from runs.runner.consumer import HostedRun, runner

logger = logging.getLogger(__name__)
LINGER_SECONDS = 1  # A lone server keeps a run so long after a call, which saves storing it between quick tools.
LOOK_SECONDS = 0.02
MESSAGE_CHARACTERS = 4000  # A run's message is only its label. The transcript has all of it.
_HEARD_AGAIN = timedelta(seconds=10)
_SOMEONE_WAS_FIRST = ("request/repeated", "request/idempotency_key_reused")
_UNSTORED = Stop.lost("The run's record could not be stored.")


@dataclass
class Arrival:
    exchange: Exchange
    caller: Caller
    offer: terms.Offer
    snapshot: ConfigCache
    name: str | None  # From the header Planter-Run.
    client: str
    traceparent: str | None

    @property
    def name_key(self) -> str | None:
        return fingerprint([self.caller.id, self.name]) if self.name else None

    async def see_through(self) -> None:
        """Its exchange is released in the end, whatever happens."""
        try:
            await self._place()
        except (Refusal, Stop) as failure:
            self.exchange.release(failure)
        except db.UNAVAILABLE:
            self.exchange.release(_UNSTORED)
        except Exception:
            logger.exception("A call to the gateway failed")
            self.exchange.release(Refusal("internal_error", "Planter itself failed. Its log has the details.", 500))

    async def _place(self) -> None:
        exchange, asked = self.exchange, self.exchange.asked
        model = self.offer.models[exchange.alias]
        check_sendable(asked, exchange.alias, model)
        if any(keys := keys_followed_by(self.caller.id, asked)):
            exchange.mark = await runner().journal.call(outside.follow_mark, keys)
        is_capped = self.offer.has_budget or self.offer.has_ceiling
        if is_capped and (refusal := Bound(asked, model, exchange.mark).unbounded):
            raise refusal
        if exchange.mark and self._joins and not self.name and self._hand_in(exchange.mark.run_id):
            return
        while not await self._try_to_place():
            if exchange.has_hung_up:
                exchange.release()
                return

    @property
    def _joins(self) -> bool:
        return bool(self.name) or not self.exchange.asked.opens_a_turn

    async def _try_to_place(self) -> bool:
        """False if things have changed meanwhile, and must be looked at again."""
        earlier = await db.read(self._earlier) if self.name or self.exchange.mark else None
        if earlier is None:
            return await self._start(None)
        run = earlier.run
        if not run.is_live:
            await self._refuse_if_stopped(earlier)
            return await self._start(run)
        if self._joins:
            return self._hand_in(run.id) or await self._fetch(run)
        if earlier.name_key:
            return await self._start(None)
        await _end(run)
        return False

    def _earlier(self) -> OutsideRun | None:
        mark = self.exchange.mark
        which = {"name_key": self.name_key} if self.name or mark is None else {"run": mark.run_id}
        columns = ("name_key", "heard_at", "run__session", "run__runner", "run__ended_at", "run__error")
        return OutsideRun.objects.filter(**which).select_related("run").only(*columns).order_by("-id").first()

    async def _refuse_if_stopped(self, earlier: OutsideRun) -> None:
        """A name is free again once it has been left alone for as long as ends an idle run."""
        run = earlier.run
        if not run.error or run.error["stopped"] in ("error", "lost") or run.ended_at is None:
            return
        if self.name:
            quiet_for = timezone.now() - max(earlier.heard_at, run.ended_at)
            if quiet_for > outside.PATIENCE:
                return
            if quiet_for > _HEARD_AGAIN:
                await db.call(lambda: OutsideRun.objects.filter(id=earlier.id).update(heard_at=timezone.now()))
        elif not (self._joins or self.exchange.asked.has_results):
            return
        self.exchange.run_id = run.id
        raise _stop_in(run.error)

    def _hand_in(self, run_id: str) -> bool:
        hosted = runner().hosted.get(run_id)
        return bool(hosted and hosted.visit and hosted.visit.offer(self.exchange))

    async def _fetch(self, run: Run) -> bool:
        if run.runner == IDLE and not runner().holds(run.id):
            visit = self._visit()
            if hosted := await runner().take_up_idle(run.id, visit):
                await self._host(run.id, hosted, visit)
                return True
        await _until_it_may_have_left(run)
        return False

    async def _start(self, earlier: Run | None) -> bool:
        exchange, tenant = self.exchange, self.offer.tenant
        if pause := await self.snapshot.aget(service.pause_for, tenant):
            raise Refusal("host/paused", pause, 503)
        prepared = await self.snapshot.aget(terms.prepare, tenant, exchange.alias)
        scrub = prepared.terms.keyring.scrub
        text = scrub(exchange.asked.task)[:MESSAGE_CHARACTERS]
        label = scrub(self.name or self.client)[:200]
        choice = SessionOptions(tenant, GATEWAY)
        new = outside.NewOutsideRun(self.caller, choice, text, label=label, name_key=self.name_key)
        new.traceparent = self.traceparent
        visit = self._visit()
        if self.name:  # Of several first calls at once, one starts the run.
            new.idempotency_key = fingerprint([self.name_key, earlier and earlier.id])
        elif earlier:
            new.session_id, new.in_new_session = earlier.session_id, False
            visit.standing.positions[ROOT] = await db.read(_next_position, earlier.session_id)
        elif hosted := runner().accept_at_once(new, prepared, visit, is_capped=self.offer.has_budget):
            await self._host(new.id, hosted, visit)
            return True
        try:
            await runner().accept(new, prepared, visit=visit)
        except Refusal as refusal:
            if refusal.code in _SOMEONE_WAS_FIRST:
                return False
            if new.in_new_session or refusal.status not in (404, 409):
                raise
            return await self._start(None)  # The session is busy with another branch of the conversation.
        await self._host(new.id, runner().hosted[new.id], visit)
        return True

    def _visit(self) -> Visit:
        visit = Visit(Standing(is_named=bool(self.name)), 0 if settings.PLNT.cluster else LINGER_SECONDS)
        visit.offer(self.exchange)
        return visit

    async def _host(self, run_id: str, hosted: HostedRun, visit: Visit) -> None:
        self.exchange.run_id = run_id
        await hosted.ended.wait()
        visit.release_all(_stop_in(hosted.failure) if hosted.failure else _UNSTORED)


async def _end(run: Run) -> None:
    """Its user has spoken again, so it makes way for the session's next run."""
    local = runner()
    if (hosted := local.hosted.get(run.id)) and hosted.visit:
        hosted.visit.leave(is_done=True)
    elif run.runner == IDLE and (session_id := await local.journal.call(outside.close_idle, run.id)):
        local.announce([session_id])
        return
    await _until_it_may_have_left(run)


async def _until_it_may_have_left(run: Run) -> None:
    local = runner()
    if hosted := local.hosted.get(run.id):
        if hosted.visit and not hosted.visit.is_open:
            await hosted.ended.wait()
    elif local.broadcast:
        local.broadcast.want(run.id)
    if local.broadcast or not hosted:  # Also here, so that another process's call has as good a chance.
        await asyncio.sleep(LOOK_SECONDS)


def _next_position(session_id: str) -> int:
    entries = TranscriptEntry.objects.filter(run__session=session_id, branch=ROOT)
    return int(entries.aggregate(last=Max("position", default=-1))["last"]) + 1


def _stop_in(error: dict[str, str]) -> Stop:
    return Stop(error["stopped"], error["code"], error["message"], error["hint"], error["limit"])  # type: ignore[arg-type]
