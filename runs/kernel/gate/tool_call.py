"""One tool call: allowed, counted, recorded, committed first if it writes, run, and held to the size limits.

A call that the transcript holds already gets its recorded result, and none of that happens again.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from runs.kernel.errors import CallFailed
from runs.kernel.gate.approvals import Approvals
from runs.kernel.gate.gate import Gate
from runs.kernel.limits.catalog import WORD_BYTES
from runs.kernel.record.past import Approval
from runs.kernel.record.transcript import Branch, Entry, fingerprint
from runs.kernel.text import Json, byte_size, clean, cut, digest, encode
from runs.kernel.tools.base import Context, Output, Tool

Side = Literal["workflow", "mission"]
UNKNOWN = (
    "The run was stopped while this call was running, so it is not known whether it took effect, in whole or in part. "
    "It was not run again. Check before you repeat it."
)
_ARGUMENTS = "capability_argument_bytes"


def given(args: Json) -> Json:
    """As people are shown them: without the optional ones that were left out."""
    return {name: value for name, value in args.items() if value is not None}


@dataclass
class ToolUse:
    gate: Gate
    branch: Branch
    name: str
    args: object  # As the caller gave them.
    side: Side = "mission"
    inside: int | None = None  # The number of the evaluation that makes the call.
    remark: Callable[[str], str] | None = None  # From its output, what a model is told after it.
    facts: Json = field(default_factory=dict)  # Stored with its result.
    asks_a_person: bool = True  # If its tool is one of those that need it.
    result: Entry = field(init=False)
    _asked: str = field(init=False)
    _writes: bool = field(default=False, init=False)

    async def run(self, tool: Tool, args: Json) -> Output:
        """`args` have been through `tool.parse`.

        A failure is returned, with the limit behind it, if any, in its detail. Only `Stop` is raised.
        """
        self._writes = tool.effect == "write"
        began, output = self._look_back()
        if output:
            if began and tool.is_program:  # For its definitions. Its own calls are handed back too.
                await tool.run(self._context(0), args)
            return output
        if began and not tool.is_program:
            return self._finish(self._record_call(given(args)), Output(UNKNOWN, ok=False, detail={"unknown": True}))
        if began and began.run_id == self.gate.run.spec.run_id:
            return await self._perform(tool, args, self._about(began.data["call"]), None)
        failure = None
        if self.name in self.gate.approve and self.asks_a_person and not began:
            failure = await self._ask_a_person(tool, args)
        self.gate.admit(self.side, tool.name)
        return await self._perform(tool, args, self._record_call(given(args)), failure)

    def refuse(self, reason: str) -> Output:
        """Record a call that broke the protocol and is not run, and count it."""
        if output := self._look_back()[1]:
            return output
        output = self._finish(self._record_call(self.args), Output(reason, ok=False, detail={"refused": True}))
        self.gate.count("protocol_errors")
        return output

    def accept(self, text: str) -> None:
        """Give a result to a call that needs no tool: the parent's plan."""
        if not self._look_back()[1]:
            self._keep(Output(text))

    def _look_back(self) -> tuple[Entry | None, Output | None]:
        """Whether the call has begun before, and its result if it has one."""
        self._asked = fingerprint([self.name, self.args])
        began = None
        while entry := self.branch.peek():
            if entry.data.get("asked") != self._asked:
                raise self.gate.diverged(f"it called {cut(self.name, 100)} where it had made another call")
            self.branch.take()
            if entry.kind == "result":
                if self.remark:
                    self.remark(entry.text)
                return began, self._hand_back(entry)
            began = entry if entry.kind == "began" else None
        if self.branch.ended:
            raise self.gate.diverged(f"it called {cut(self.name, 100)} where it had made no call")
        return began, None

    async def _ask_a_person(self, tool: Tool, args: Json) -> Output | None:
        """Returns why the call is not run, or None. If its diff has changed meanwhile, it is asked about anew."""
        gate, approvals = self.gate, self.gate.run.shared(Approvals)
        if len(encode(args)) > gate.limit(_ARGUMENTS):
            return None  # It fails on that limit.
        while True:
            gate.ensure_running()
            try:
                with gate.run.at_work:
                    diff = await tool.preview(self._context(0), args) if tool.preview else None
            except CallFailed as failure:
                return _failed(failure)
            shown = gate.run.trace.scrubbed({"args": given(args), "diff": diff})
            name = digest([gate.run.spec.run_id, self.branch.path, self.branch.position, self._asked, diff])[:32]
            approval = Approval(name, gate.agent_id, tool.name, **shown)
            if decision := approvals.standing(approval):
                note = f" Their note: {decision.note}" if decision.note else ""
                denial = Output(f"A person denied this call, so it was not run.{note}", False, {"denied": True})
                return None if decision.allow else denial
            await approvals.wait_for(gate, approval)

    async def _perform(self, tool: Tool, args: Json, about: Json, failure: Output | None) -> Output:
        if failure:
            return self._finish(about, failure)
        gate, started = self.gate, time.monotonic()
        try:
            gate.check(_ARGUMENTS, len(encode(args)), fatal=False)
            output = await self._run(tool, args, about["call"])
            gate.check("capability_result_bytes", byte_size(output.text), fatal=False)
        except CallFailed as failed:
            output = _failed(failed)
        except asyncio.CancelledError:
            if gate.run.halted_by is None:  # Only its caller was stopped: the trace goes on, and the call needs an end.
                stopped = {"ok": False, "output": "Stopped before it finished."}
                gate.record("tool_result", about | stopped, writes=self._writes)
            raise
        return self._finish(about | {"latency_ms": round((time.monotonic() - started) * 1000)}, output)

    async def _run(self, tool: Tool, args: Json, number: int) -> Output:
        context = self._context(number)
        if tool.is_program:  # It only makes other calls, so a slot of its own could deadlock them.
            self.branch.add("began", asked=self._asked, call=number, **self.facts)
            return await tool.run(context, args)
        with self.gate.run.at_work:
            async with self.gate.slot:
                if self._writes:
                    await self._commit_first()
                output = await tool.run(context, args)
        context.hold(byte_size(output.text))
        return output

    async def _commit_first(self) -> None:
        self.branch.add("began", asked=self._asked, **self.facts)
        try:
            await self.gate.commit()
        except BaseException:
            self.branch.add("withdrawn", asked=self._asked)
            raise

    def _context(self, number: int) -> Context:
        gate = self.gate
        max_bytes = gate.limit("provider_heap_words") * WORD_BYTES
        return Context(gate.run.workspace, max_bytes, partial(gate.hold, fatal=False), number, gate.run.terms.keyring)

    def _about(self, number: int) -> Json:
        about: Json = {"call": number, "tool": cut(self.name, 100)}
        if self.inside is not None:
            about["inside"] = self.inside
        return about

    def _record_call(self, args: object) -> Json:
        about = self._about(self.gate.run.next_call())
        self.gate.record("tool_call", about | {"args": args}, writes=self._writes)
        return about

    def _finish(self, about: Json, output: Output) -> Output:
        kept = self._keep(output)
        payload = about | {"ok": kept.ok, "output": kept.text} | (output.detail or {})
        self.gate.record("tool_result", payload, entry=self.result.number, writes=self._writes)
        return Output(kept.text, kept.ok, output.detail)

    def _keep(self, output: Output) -> Output:
        text = self.gate.run.terms.keyring.mask(clean(output.text))
        if self.remark and (remark := self.remark(text)):
            self.facts["remark"] = remark
        entry = self.branch.add("result", text, asked=self._asked, tool=cut(self.name, 100), ok=output.ok, **self.facts)
        return self._hand_back(entry)

    def _hand_back(self, result: Entry) -> Output:
        self.result = result
        if result.data["ok"]:
            self.gate.succeeded.add(self.name)
        return Output(result.text, result.data["ok"])


def _failed(failure: CallFailed) -> Output:
    return Output(failure.message, ok=False, detail={"limit": failure.limit} if failure.limit else None)
