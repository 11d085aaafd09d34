"""The program of an outside agent's run, for as long as one process hosts it.

It makes the calls that are handed to it. When none comes it pauses, as a run that waits for a person does, and so holds
no place; any process can take it up with the next call, and no budget is renewed by that.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from typing import Protocol, cast

from runs.kernel.agents.guardrails import BudgetGuard
from runs.kernel.errors import Refusal, Stop
from runs.kernel.gate.gate import Gate
from runs.kernel.gate.reservation import rooms
from runs.kernel.gateway.bounds import Bound
from runs.kernel.gateway.exchange import Exchange, Failure
from runs.kernel.gateway.marks import Keys, Mark, keys_of_reply
from runs.kernel.gateway.relayed_call import RelayedCall, hung_up
from runs.kernel.gateway.scribe import Scribe, Standing, prompt_of
from runs.kernel.messages import Reply
from runs.kernel.providers.base import ModelError
from runs.kernel.record.transcript import Branch
from runs.kernel.text import Json


class Keeper(Protocol):
    """What the recorder of such a run does besides."""

    def mark(self, keys: Keys, mark: Mark) -> None:
        """Store it with the next event."""

    def keep(self, standing: Standing) -> None:
        """Store it with the run's pause."""


class Answer(str):
    """A program's value that is a reply's text."""


class Visit:
    def __init__(self, standing: Standing, linger_seconds: float) -> None:
        self.standing = standing
        self._linger_seconds = linger_seconds
        self.is_open = True
        self._is_done = False  # The run ends once its calls in flight have.
        self._waiting: list[Exchange] = []
        self._in_flight = 0
        self._unreleased: set[Exchange] = set()
        self._news = asyncio.Event()

    @property
    def is_idle(self) -> bool:
        return not (self._in_flight or self._waiting)

    def offer(self, exchange: Exchange) -> bool:
        """False if the run is leaving this process."""
        if self.is_open:
            self._waiting.append(exchange)
            self._unreleased.add(exchange)
            self._news.set()
        return self.is_open

    def leave(self, *, is_done: bool = False) -> None:
        """Take no more calls, and pause or end once those in flight have."""
        self.is_open = False
        self._is_done = self._is_done or is_done
        self._news.set()

    def release_all(self, failure: Failure) -> None:
        """Once the run's pause or ending is stored."""
        self.is_open = False
        for exchange in self._unreleased:
            exchange.release(failure)

    async def serve(self, gate: Gate, branch: Branch) -> Answer | None:
        self._gate, self._keeper = gate, cast(Keeper, gate.run.recorder)
        self._scribe = Scribe(gate, self.standing)
        self._budget = BudgetGuard(gate, gate.run.terms.agent.manifest)
        self._spawn()
        try:
            async with asyncio.TaskGroup() as calls:
                await self._take_calls(calls)
            gate.ensure_running()
        except BaseException:
            self._stopped()
            raise
        if self._is_done:
            self._finished({"outcome": "ok", "partial": None})
            return Answer(self.standing.answer or "")
        self.standing.entries = gate.run.transcript.count
        self._keeper.keep(self.standing)
        gate.run.pause([], time.monotonic())
        return None

    def _spawn(self) -> None:
        run, manifest = self._gate.run, self._gate.run.terms.agent.manifest
        tools = [tool.name for exchange in self._waiting[:1] for tool in exchange.asked.tools]
        budget = {"max_steps": self._budget.max_steps, **manifest.budget.model_dump()}
        about = {"bundle": self._gate.bundle, "model": run.terms.agent.model, "tools": tools, "budget": budget}
        guards = {"require_tool": None, "read_only": False, "private": run.trace.private}
        self._gate.record_once("agent_spawned", about | guards)
        if seconds := manifest.budget.wall_seconds:
            out_of_time = replace(Stop.out_of_time(seconds), bundle=self._gate.bundle)
            left = seconds - run.clocks["run_duration_ms"].used()
            run.cleanup.callback(asyncio.get_running_loop().call_later(left, run.halt, out_of_time).cancel)

    async def _take_calls(self, calls: asyncio.TaskGroup) -> None:
        while self.is_open or self._waiting:
            self._news.clear()
            self._in_flight += len(self._waiting)
            for exchange in self._waiting:
                calls.create_task(self._see_through(exchange))
            self._waiting = []
            if self.is_open:
                with suppress(TimeoutError):
                    async with asyncio.timeout(None if self._in_flight else self._linger_seconds):
                        await self._news.wait()
                if not self._news.is_set():
                    self.leave()

    async def _see_through(self, exchange: Exchange) -> None:
        run = self._gate.run
        exchange.run_id = run.spec.run_id
        try:
            await self._try(exchange)
        except Stop as stop:
            if stop.key and not stop.bundle:
                stop.bundle = self._gate.bundle
            run.halt(stop)
        self._in_flight -= 1
        self._news.set()
        is_last = self.is_idle
        if run.halted_by or (is_last and not self._linger_seconds):
            self.leave()
        if self.is_open or not is_last:  # Or else the commit of the run's pause or ending will do.
            with suppress(Stop):
                await self._gate.commit()
                self._unreleased.remove(exchange)
                exchange.release()

    async def _try(self, exchange: Exchange) -> None:
        """A failure of the call alone leaves the run as it is, for the client's next try."""
        task = exchange.task = asyncio.current_task()
        try:
            if exchange.has_hung_up:
                raise hung_up()
            await self._make(exchange)
        except (Refusal, ModelError) as failure:
            exchange.failure = failure
        except asyncio.CancelledError:
            if self._gate.run.halted_by or not (task and exchange.has_hung_up) or task.uncancel():
                raise
            exchange.failure = hung_up()
        finally:
            exchange.task = None
        if exchange.failure and self.standing.answer is None and not self.standing.is_named:
            raise _as_stop(exchange.failure, exchange.alias)  # No later request could name this run.

    async def _make(self, exchange: Exchange) -> None:
        gate, asked = self._gate, exchange.asked
        bound = Bound(asked, gate.run.terms.model(exchange.alias)[1], exchange.mark)
        if bound.unbounded and rooms(gate):
            raise bound.unbounded
        branch = self._scribe.take_request(asked, exchange.mark)
        call = RelayedCall(gate, branch, exchange, bound, self._budget.take_step())
        try:
            reply = await call.send()
        except BaseException:
            self._scribe.take_failure(branch, asked)
            raise
        self._mark(exchange, call, reply, bound)
        self.standing.answer = reply.text
        for tool_call in reply.calls:
            gate.admit("mission", tool_call.name[:100])
        self._budget.check_tokens()
        if not (reply.calls or self.standing.is_named):
            self.leave(is_done=True)

    def _mark(self, exchange: Exchange, call: RelayedCall, reply: Reply, bound: Bound) -> None:
        spec, earlier = self._gate.run.spec, exchange.mark
        reasoning = reply.usage.reasoning if reply.usage else 0
        mark = Mark(
            spec.run_id,
            spec.session_id,
            call.branch.path,
            call.branch.position,
            prompt_of(exchange.asked),
            self._scribe.take_calls(reply),
            call.charged_tokens,
            reasoning + (earlier.reasoning if earlier else 0),
            bound.counted,
        )
        self._keeper.mark(keys_of_reply(exchange.owner, exchange.asked, reply.message(), call.response_id), mark)

    def _stopped(self) -> None:
        self.leave()
        run = self._gate.run
        stop = run.halted_by
        if stop and stop.reason:
            run.kill_recorded = True
            self._gate.record("killed", stop.kill_payload())
        how = {"outcome": stop.stopped, "message": stop.message, "hint": stop.hint} if stop else {"outcome": "error"}
        self._finished(how)

    def _finished(self, how: Json) -> None:
        account = self._gate.account
        self._gate.record("agent_finished", how | {"steps": account.steps, "tokens": account.tokens})


def _as_stop(failure: Failure, alias: str) -> Stop:
    if isinstance(failure, ModelError):
        return Stop("error", failure.code, failure.message, failure.hint, model=alias)
    return Stop("error", failure.code, failure.message)
