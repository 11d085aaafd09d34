"""The agent loop: ask the model, run the calls that it makes, and go on until it answers or is stopped."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import replace

from runs.kernel.agents.guardrails import BudgetGuard, LoopDetector, RequiredTool
from runs.kernel.agents.history import History, close_turn, room_for_history, shorten
from runs.kernel.errors import Stop, UnusableCall
from runs.kernel.gate.gate import Gate
from runs.kernel.gate.model_call import ModelCall, open_model
from runs.kernel.gate.prompt_bound import PromptBound
from runs.kernel.gate.tool_call import call_tool, refuse_call
from runs.kernel.messages import Message, Reply, ToolCall, ToolSchema
from runs.kernel.missions import run_python_tool
from runs.kernel.terms.terms import AgentSpec
from runs.kernel.text import Json, byte_size, cut
from runs.kernel.tool_servers import server_instructions
from runs.kernel.toolbox import Toolbox
from runs.kernel.tools import BUILT_IN

CUT_NOTE = "\n\n[This answer was cut off at the model's output cap.]"


class Agent:
    """Handles one message."""

    def __init__(
        self, gate: Gate, spec: AgentSpec, history: Sequence[Message] = (), max_steps: int | None = None
    ) -> None:
        self.gate, self.spec = gate, spec
        self.budget = BudgetGuard(gate, spec.manifest, max_steps)
        self.required = RequiredTool(gate, spec.manifest.runtime.require_tool)
        self.toolbox = Toolbox(gate, ())
        self.offered: list[ToolSchema] = []
        self._loops = LoopDetector(gate, spec.manifest.runtime.may_repeat)
        self._history = History(list(history))
        self._turn: list[Message] = []
        self._reprompt: Message | None = None
        self._bound = PromptBound()

    @property
    def conversation(self) -> list[Message]:
        """What the session's next message carries."""
        return [message for message in (*self._history.messages, *self._turn) if message is not self._reprompt]

    async def answer(self, task: str) -> str:
        """The answer, or `Stop`. However it ends, the agent records that, and leaves a whole conversation."""
        self._turn.append(Message("user", task))
        try:
            text = await self._within_wall_budget()
            self.gate.check("terminal_result_bytes", byte_size(text))
        except Stop as stop:
            self._stopped(self.gate.run.halted_by or stop)
            raise
        except BaseException:
            self._stopped(self.gate.run.halted_by or Stop("killed", "run/cancelled", "Its caller stopped first."))
            raise
        self._turn.append(Message("assistant", text))
        self.gate.record("agent_finished", {"outcome": "ok", "steps": self.budget.step, "tokens": self.gate.tokens})
        return text

    async def _within_wall_budget(self) -> str:
        seconds = self.spec.manifest.budget.wall_seconds
        try:
            async with asyncio.timeout(seconds) as wall:
                self._spawn()
                return await self._converse(await self._equip())
        except TimeoutError:
            if not wall.expired():
                raise
            raise Stop.out_of_time(seconds or 0) from None

    def _spawn(self) -> None:
        manifest, run = self.spec.manifest, self.gate.run
        if manifest.events.policy == "private":
            run.make_private()
        if self._history.messages:
            room = room_for_history(self.gate, manifest, run.terms.model(self.spec.model)[1])
            self._history = shorten(self._history.messages, room)
        tools = [name for name in manifest.runtime.tools if not run.terms.why_withheld(name)]
        budget = {"max_steps": self.budget.max_steps, **manifest.budget.model_dump()}
        history = {"shortened_results": self._history.shortened_results, "dropped_turns": self._history.dropped_turns}
        self.gate.record(
            "agent_spawned",
            {
                "bundle": self.spec.bundle.name,
                "model": self.spec.model,
                "tools": tools + ["run_python"] * manifest.runtime.code,
                "require_tool": self.required.tool,
                "read_only": run.terms.read_only,
                "private": run.trace.private,
                "budget": budget,
                "history": history,
            },
        )
        self.gate.check("entry_source_bytes", byte_size(self.spec.bundle.entry_source))

    async def _equip(self) -> Message:
        """Open the agent's tools, and return its system prompt."""
        runtime, run = self.spec.manifest.runtime, self.gate.run
        await open_model(self.gate, self.spec.model)
        self.toolbox = await Toolbox.open(self.gate, runtime.tools)
        parts = [self.spec.prompt.strip()]
        parts += server_instructions(self.gate, self.toolbox.tools)
        withheld = {name: reason for name in runtime.tools if (reason := run.terms.why_withheld(name))}
        parts += [f"You cannot use {name}: {reason}." for name, reason in withheld.items()]
        if run.workspace and self.toolbox.tools.keys() & BUILT_IN.keys():
            parts.append(f"Paths are relative to the workspace, which holds:\n{await run.workspace.listing()}")
        if runtime.code:
            run_python = run_python_tool(self.gate, self.spec, self.toolbox)
            self.toolbox = Toolbox(self.gate, [*self.toolbox.tools.values(), run_python])
        self.offered = list(self.toolbox.tools.values())
        return Message("system", "\n\n".join(parts))

    async def _converse(self, system: Message) -> str:
        while True:
            reply = await self._ask(system)
            if reply.calls:
                # Words beside a call are as unread as an answer would be.
                self._turn.append(reply.message() if self.required.met else replace(reply.message(), text=""))
                for call in reply.calls:
                    self._turn.append(Message("tool", await self._use(call), call_id=call.id, tool=call.name))
                if (conclusion := await self._conclude()) is not None:
                    return conclusion
            elif self.required.met:
                return answer_of(reply)
            else:
                self._reprompt = Message("user", self.required.withhold(reply.text))
                self._turn.append(self._reprompt)

    async def _ask(self, system: Message) -> Reply:
        messages = [system, *self._history.messages, *self._turn]
        force = self.required.tool if messages[-1].role == "user" else None
        return await self.take_step(
            ModelCall(self.gate, self.spec.model, messages, self.offered, force, bound=self._bound)
        )

    async def take_step(self, call: ModelCall) -> Reply:
        call.step = self.budget.take_step()
        call.may_show = lambda: self.required.met and self.budget.has_tokens
        reply = await call.send()
        self.budget.check_tokens()
        return reply

    async def _use(self, call: ToolCall) -> str:
        """Run the call, and return what the model is told."""
        args = arguments_of(call)
        try:
            tool, parsed = self.toolbox.check(call.name, args)
        except UnusableCall as unusable:
            return f"Error: {refuse_call(self.gate, call.name, args, unusable.message).text}"
        repeats = await self._loops.admit(tool.name, parsed)
        output = await call_tool(self.gate, tool, parsed, "mission")
        return (output.text if output.ok else f"Error: {output.text}") + repeats.saw(output.text)

    async def _conclude(self) -> str | None:
        """An answer that the calls just made have settled, with no further step. Only the parent has one."""
        return None

    def _stopped(self, stop: Stop) -> None:
        close_turn(self._turn, stop.stopped)
        if stop.reason:
            self.gate.run.kill_recorded |= stop is self.gate.run.halted_by
            self.gate.record("killed", stop.kill_payload())
        spent = {"steps": self.budget.step, "tokens": self.gate.tokens}
        self.gate.record(
            "agent_finished", {"outcome": stop.stopped, "message": stop.message, "hint": stop.hint} | spent
        )


def answer_of(reply: Reply) -> str:
    return reply.text + CUT_NOTE if reply.cut else reply.text


def arguments_of(call: ToolCall) -> Json | str:
    """The arguments as an object, or else the start of what the model wrote."""
    try:
        args = json.loads(call.arguments.strip() or "{}")
    except (ValueError, RecursionError):
        args = None
    return args if isinstance(args, dict) and _is_shallow(args, 32) else cut(call.arguments, 2000)


def _is_shallow(value: object, depth: int) -> bool:
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth > 0 and all(_is_shallow(member, depth - 1) for member in members)
