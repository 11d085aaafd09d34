"""One model call: its deadline and retries, and for each attempt reserve, commit, send, settle."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from runs.kernel.errors import Stop
from runs.kernel.gate.deadline import Deadline
from runs.kernel.gate.gate import Gate
from runs.kernel.gate.models import open_model, output_cap
from runs.kernel.gate.prompt_bound import PromptBound
from runs.kernel.gate.reservation import reserve, settle
from runs.kernel.gate.retries import Retries
from runs.kernel.gate.visitors import keep_from_visitors
from runs.kernel.limits.meters import Meters
from runs.kernel.messages import Message, Reply, Request, ToolCall, ToolSchema
from runs.kernel.providers.base import ModelError
from runs.kernel.record import ledger
from runs.kernel.record.conversation import reply_data, reply_in
from runs.kernel.record.events import Draft
from runs.kernel.record.transcript import Branch
from runs.kernel.text import Json

_TIMEOUT = "llm_request_timeout_ms"


@dataclass
class TooLarge(Exception):
    """The request overflowed the model's context. Its caller has said that it can send less."""

    context_tokens: int | None


@dataclass
class ModelCall:
    gate: Gate
    branch: Branch
    alias: str | None
    messages: Sequence[Message]
    tools: Sequence[ToolSchema] = ()
    force: str | None = None
    step: int | None = None
    bound: PromptBound = field(default_factory=PromptBound)
    cache_points: Sequence[int] = ()
    may_show: Callable[[], bool] = lambda: True  # Whether the reply's text may be seen, as a draft or in an event.
    streams: bool = True
    may_shrink: bool = False  # An overflow then raises `TooLarge`.
    validate: Callable[[Reply], None] | None = None  # Inside the deadline. It raises `ModelError` to reject a reply.
    answer_schema: Json | None = None

    async def send(self) -> Reply:
        """The reply, or `Stop`. One that the transcript holds is handed back, and not sent or counted again."""
        if self.branch.peek():
            return self._hand_back()
        self.gate.admit("workflow", "llm_request")
        if self.branch.listener is None and self.branch.is_new:  # No conversation holds these messages.
            self.branch.add("request", messages=[{"role": each.role, "text": each.text} for each in self.messages])
        with self.gate.run.at_work:
            return await self._send()

    def _hand_back(self) -> Reply:
        entry = self.branch.take()
        if entry.kind != "reply":
            raise self.gate.diverged("it called a model where it had called a tool")
        reply = reply_in(entry)
        if self.validate:
            self.validate(reply)
        return reply

    async def _send(self) -> Reply:
        self.alias, self._model, self._provider, self._prices = await open_model(self.gate, self.alias)
        self._prepare()
        try:
            async with self.gate.slot, self._clock_owner().clock(_TIMEOUT) as deadline:
                return await self._with_retries(deadline)
        except Stop as stop:
            if stop.limit == _TIMEOUT and stop.value == self._model.ceilings.request_timeout_ms:
                stop.model = self.alias
            raise

    def _prepare(self) -> None:
        cache_key = self.gate.run.spec.session_id + self.branch.path if self.cache_points else None
        cap = output_cap(self.gate, self._model)
        self._request = Request(
            self.messages, cap, self.tools, self.force, cache_key, self.cache_points, self.answer_schema
        )

    def _clock_owner(self) -> Gate:
        """A model other than the bundle's own may have a lower ceiling than the one that was resolved."""
        ceiling = self._model.ceilings.request_timeout_ms
        if ceiling >= self.gate.limit(_TIMEOUT):
            return self.gate
        return Gate(self.gate.run, self.gate.agent_id, Meters({_TIMEOUT: ceiling}, self.gate.meters))

    async def _with_retries(self, deadline: Deadline) -> Reply:
        retries = Retries()
        while True:
            try:
                return await self._attempt(deadline)
            except ModelError as error:
                if self.may_shrink and error.code == "model/context_overflow":
                    self._record_error(error, will_retry=True)
                    raise TooLarge(error.context_tokens) from None
                pause = retries.pause_after(error, self.gate.seconds_left(deadline))
                self._record_error(error, will_retry=pause is not None)
                if pause is None:
                    raise Stop("error", error.code, error.message, error.hint, model=self.alias) from None
                await asyncio.sleep(pause)

    async def _attempt(self, deadline: Deadline) -> Reply:
        body = self._provider.encode(self._request)
        self.gate.check("capability_argument_bytes", len(body))
        bounds = self.bound.of(self._request, len(body)), self._request.max_tokens
        held = self._receipt = await reserve(self.gate, self.alias or "", self._prices, *bounds, deadline.stopped)
        settled, unless_known = None, ledger.free
        try:
            await self._commit(held)
            unless_known, self._sent_at = ledger.unmeasured, time.monotonic()
            reply = await self._provider.send(body, self)
            settled = self._price(held, reply, len(body))
        except ModelError as error:
            keep_from_visitors(self.gate.run, error)
            settled = self._price_failure(held, error)
            raise
        finally:
            self._settle(settled or unless_known(held))
        return self._accept(reply)

    async def _commit(self, held: ledger.Receipt) -> None:
        about = {
            "reserved": {"tokens": held.reserved_tokens, "microusd": held.reserved_microusd},
            "max_tokens": self._request.max_tokens,
            "forced_tool": self.force,
            "branch": self.branch.path,
            "position": self.branch.position,
        }
        self.gate.record("model_call", self._about() | about)
        await self.gate.commit(held.attempt)

    def _price(self, held: ledger.Receipt, reply: Reply, body_bytes: int) -> ledger.Receipt:
        self.bound.learn(self._request, reply.usage)
        if reply.usage:
            return ledger.measured(held, self._prices, reply.usage)
        return ledger.unmeasured(
            held, -(-body_bytes // ledger.BYTES_PER_TOKEN), -(-reply.size // ledger.BYTES_PER_TOKEN)
        )

    def _price_failure(self, held: ledger.Receipt, error: ModelError) -> ledger.Receipt:
        if error.overran:
            return ledger.overrun(held, self._prices, error.usage)
        if error.usage:
            return ledger.measured(held, self._prices, error.usage)
        return ledger.free(held) if error.never_ran else ledger.unmeasured(held)

    def _settle(self, settled: ledger.Receipt) -> None:
        self._receipt = settled
        settle(self.gate, settled)
        self.gate.account.tokens += settled.prompt_tokens + settled.completion_tokens
        self.gate.meters.note("llm_request_output_tokens", settled.completion_tokens)

    def _accept(self, reply: Reply) -> Reply:
        scrub = self.gate.run.terms.keyring.scrub
        reply.text = scrub(reply.text)
        reply.calls = tuple(ToolCall(c.id, scrub(c.name), scrub(c.arguments), c.opaque) for c in reply.calls)
        self.gate.check("capability_result_bytes", reply.size)
        if self.validate:
            self.validate(reply)
        shown = self.may_show()
        self.branch.add("reply", reply.text, shown=shown, **reply_data(reply))
        about = {
            "text": reply.text if shown else "",
            "calls": [c.name for c in reply.calls],
            "cut": reply.cut,
        }
        self.gate.record("model_result", self._outcome() | about)
        return reply

    def _record_error(self, error: ModelError, *, will_retry: bool) -> None:
        about = {"code": error.code, "message": error.message, "hint": error.hint, "status": error.status}
        self.gate.record("model_error", self._outcome() | about | {"will_retry": will_retry})

    def _about(self) -> Json:
        return {"step": self.step, "attempt": self._receipt.attempt, "model": self.alias}

    def _outcome(self) -> Json:
        receipt = self._receipt
        return self._about() | {
            "prompt_tokens": receipt.prompt_tokens,
            "completion_tokens": receipt.completion_tokens,
            "estimated": receipt.basis == "upper_bound",
            "latency_ms": round((time.monotonic() - self._sent_at) * 1000),
            "receipt": receipt.payload(),
        }

    # The provider's listener.

    def text(self, piece: str) -> None:
        if self.streams and self.may_show():
            run = self.gate.run
            run.recorder.draft(
                Draft(run.spec.run_id, self.gate.agent_id, self._receipt.attempt, run.terms.keyring.scrub(piece))
            )

    def hold(self, size: int) -> None:
        self.gate.hold(size, fatal=True)
