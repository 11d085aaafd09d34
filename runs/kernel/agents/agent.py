"""The agent loop: ask the model, run the calls that it makes, and go on until it answers or is stopped.

All that it says and hears goes on its branch of the transcript, of which its conversation is a view. On a branch that
holds earlier work, the same loop is handed each recorded reply and result, which rebuilds the guardrails' state.
"""

import asyncio
import json
import time
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from runs.kernel.agents.guardrails import STALLED, STALLED_BEFORE_READING, BudgetGuard, LoopDetector, RequiredTool
from runs.kernel.agents.read_on import next_page_tool
from runs.kernel.agents.steps import Steps
from runs.kernel.agents.structured import StructuredAnswer
from runs.kernel.agents.wrap_up import last_line
from runs.kernel.errors import Stop, UnusableCall
from runs.kernel.gate.gate import Gate
from runs.kernel.gate.models import open_model, output_cap
from runs.kernel.gate.state import Clock
from runs.kernel.gate.tool_call import ToolUse
from runs.kernel.messages import Reply, ToolCall, ToolSchema
from runs.kernel.missions import run_python_tool
from runs.kernel.record.conversation import Conversation
from runs.kernel.record.transcript import ROOT, Branch, Entry
from runs.kernel.terms.terms import AgentSpec
from runs.kernel.text import Json, byte_size, cut
from runs.kernel.tool_servers import server_instructions
from runs.kernel.toolbox import Toolbox, arguments_of

CUT_NOTE = "\n\n[This answer was cut off at the model's output cap.]"
TAKE_NOTES = (
    "Old tool results are removed from this conversation as it grows. Before you move on from a result, "
    "note in a few words what you found in it."
)
STEPS_OF_A_LONG_JOB = 10


class Agent:
    """Handles one message."""

    steps: Steps  # Once it has begun.

    def __init__(
        self, gate: Gate, branch: Branch, spec: AgentSpec, history: Iterable[Entry] = (), max_steps: int | None = None
    ) -> None:
        self.gate, self.branch, self.spec = gate, branch, spec
        self.conversation = Conversation()
        self.budget = BudgetGuard(gate, spec.manifest, max_steps)
        self.required = RequiredTool(gate, branch, spec.manifest.runtime.require_tool)
        self.toolbox = Toolbox(gate, ())
        self.offered: list[ToolSchema] = []
        self.partial: str | None = None
        self._loops = LoopDetector(gate, self.conversation, spec.manifest.runtime.may_repeat)
        self._structured: StructuredAnswer | None = None
        if spec.output_schema is not None:
            self._structured = StructuredAnswer(gate, branch, self.conversation, spec, spec.output_schema)
        listener = branch.listener = (self._structured or self.conversation).apply
        for entry in history:
            listener(entry)

    @property
    def result(self) -> Any:
        """The value of its answer, if its bundle has an output schema."""
        return self._structured.value if self._structured else None

    async def answer(self, task: str) -> str:
        """The answer, or `Stop`. However it ends, the agent records that."""
        if self.branch.ended and (failure := self.branch.ended.data.get("stop")):
            raise Stop(**failure)  # Before the run waited for a person.
        if self.branch.is_new:
            self.branch.add("user", task)
        try:
            text = await self._within_wall_budget()
            self.gate.check("terminal_result_bytes", byte_size(text))
        except Stop as stop:
            self._stopped(self.gate.run.halted_by or stop)
            raise
        except BaseException:
            self._stopped(self.gate.run.halted_by or Stop("killed", "run/cancelled", "Its caller stopped first."))
            raise
        self.gate.run.partial = self.gate.run.partial or self.partial
        self._finished({"outcome": "ok", "partial": self.partial})
        if self.branch.path != ROOT:
            self.branch.end(unfinished=bool(self.partial))
        return text

    async def _within_wall_budget(self) -> str:
        seconds, account = self.spec.manifest.budget.wall_seconds, self.gate.account
        if seconds:
            account.wall = Clock(seconds, account.seconds_before, time.monotonic())
        try:
            async with asyncio.timeout(account.wall.left if account.wall else None) as wall:
                self._spawn()
                self.steps = await self._open_steps()
                return await self._converse()
        except TimeoutError:
            if not wall.expired():
                raise
            raise Stop.out_of_time(seconds or 0) from None
        finally:
            if account.wall:
                account.seconds_before, account.wall = account.wall.used(), None

    def _spawn(self) -> None:
        manifest, run = self.spec.manifest, self.gate.run
        if manifest.is_private:
            run.make_private()
        self.gate.record_once(
            "agent_spawned",
            {
                "bundle": self.spec.bundle.name,
                "model": self.spec.model,
                "tools": [name for name in manifest.runtime.offered if not run.terms.why_withheld(name)],
                "require_tool": self.required.tool,
                "read_only": run.terms.read_only,
                "private": run.trace.private,
                "budget": {"max_steps": self.budget.max_steps, **manifest.budget.model_dump()},
            },
        )
        self.gate.check("entry_source_bytes", byte_size(self.spec.bundle.entry_source))

    async def _open_steps(self) -> Steps:
        model = await open_model(self.gate, self.spec.model)
        instructions = await self._equip()
        own = self.gate, self.branch, self.conversation, self.spec, self.budget, self.required
        return Steps(*own, model, instructions, self.offered)

    async def _equip(self) -> str:
        """Open the agent's tools, and return its instructions."""
        runtime, terms = self.spec.manifest.runtime, self.gate.run.terms
        self.toolbox = await Toolbox.open(self.gate, runtime.tools)
        parts = [self.spec.prompt.strip(), *server_instructions(self.gate, self.toolbox.tools)]
        parts += [f"You cannot use {name}: {why}." for name in runtime.tools if (why := terms.why_withheld(name))]
        if runtime.code:
            run_python = run_python_tool(self.gate, self.branch, self.spec, self.toolbox)
            self.toolbox = Toolbox(self.gate, [*self.toolbox.tools.values(), run_python])
        self.offered = list(self.toolbox.tools.values())
        if self.offered and runtime.max_steps > STEPS_OF_A_LONG_JOB:
            parts.append(TAKE_NOTES)
        if self._structured:
            parts.append(self._structured.instruction)
        return "\n\n".join(parts)

    async def _converse(self) -> str:
        while True:
            is_new = self.branch.peek() is None
            reply = await self.steps.next()
            if reply.calls:
                await self._use_all(reply)
                if (conclusion := await self._conclude()) is not None:
                    return conclusion
            elif not self.required.met:
                self.required.withhold(reply.text, is_new=is_new)
            elif self.steps.wrapped_up_in_an_earlier_run:
                continue
            elif self._structured is None or self._structured.accepts(reply):
                return self._answer_of(reply)

    def _answer_of(self, reply: Reply) -> str:
        self.conclude_with(reply.text)
        answer = json.dumps(self.result, indent=2, ensure_ascii=False) if self._structured else answer_of(reply)
        if note := self.conversation.wrap_up:
            self.partial = note.data["ran_out"]
            return answer + last_line(note.data["ran_out"])
        return answer

    def conclude_with(self, answer: str) -> None:
        """Leave the conversation with this as its last word."""
        self.branch.peek()
        if self.conversation.answer != answer:
            self.branch.add("answer", answer)

    async def _use_all(self, reply: Reply) -> None:
        news = [await self._use(call, was_cut=reply.cut and call is reply.calls[-1]) for call in reply.calls]
        if not any(news):
            self._prod()

    def _prod(self) -> None:
        """Unless it has been told something since its last result, or must answer now in any case."""
        if self.branch.peek() or self.conversation.said[-1].message.role != "tool" or self.conversation.wrap_up:
            return
        if not self.required.met:
            self.branch.add("note", STALLED_BEFORE_READING.format(tool=self.required.tool))
        elif self._structured is None:  # Its words would be sent back, as not fitting the schema.
            self.branch.add("note", STALLED)

    async def _use(self, call: ToolCall, *, was_cut: bool) -> bool:
        """False if it only repeated a call, and got the same result."""
        use = ToolUse(self.gate, self.branch, call.name, arguments_of(call))
        if was_cut and not isinstance(use.args, dict):
            use.refuse(self._cut_off(call))
            return True
        try:
            tool, parsed, left_out = self.toolbox.check_leniently(call.name, use.args)
        except UnusableCall as unusable:
            use.refuse(unusable.message)
            return True
        recorded = self.branch.peek()
        if reader := next_page_tool(self.conversation, call, tool):
            use.asks_a_person = False
            await use.run(reader, parsed)
            return True
        if tool.effect == "write":
            self.conversation.unread.clear()  # The same call may now give something else.
        repeats = await self._loops.admit(tool.name, parsed, recorded)
        use.remark = lambda result: left_out + repeats.saw(result)
        if repeats.may_repeat:
            use.facts["workspace"] = repeats.workspace
        await use.run(tool, parsed)
        repeats.results.append(use.result.position)
        return not repeats.told_nothing_new

    def _cut_off(self, call: ToolCall) -> str:
        cap = output_cap(self.gate, self.steps.model.settings)
        advice = "Make it smaller."
        if "edit_file" in self.toolbox.tools:
            advice = "Make it smaller: change a file a part at a time, with edit_file."
        what = f"This call of {cut(call.name, 100)} was cut off at your output cap of {cap} tokens, and was not run."
        return f"{what} {advice}"

    async def _conclude(self) -> str | None:
        """An answer that the calls just made have settled, with no further step. Only the parent has one."""
        return None

    def _stopped(self, stop: Stop) -> None:
        run = self.gate.run
        if stop is run.halted_by:
            run.kill_recorded |= bool(stop.reason)
        elif stop.agent is None:
            stop.agent = self.gate.agent_id
            stop.bundle = self.spec.bundle.name if stop.key else None
        if stop.reason:
            self.gate.record("killed", stop.kill_payload())
        self._finished({"outcome": stop.stopped, "message": stop.message, "hint": stop.hint})
        if self.branch.path != ROOT and not run.halted_by and stop.code != "run/cancelled":
            if stop.stopped in ("limit", "wall_budget") or stop.code.startswith("guardrail/"):
                run.trips.append(stop.limit or stop.code)
            self.branch.end(unfinished=True, stop=asdict(stop))

    def _finished(self, how: Json) -> None:
        account = self.gate.account
        self.gate.record_once("agent_finished", how | {"steps": account.steps, "tokens": account.tokens})


def answer_of(reply: Reply) -> str:
    return reply.text + CUT_NOTE if reply.cut else reply.text
