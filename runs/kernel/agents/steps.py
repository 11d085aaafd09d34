"""An agent's model calls: each counted against its budget, fitted to the context, and warned of a limit ahead."""

from collections.abc import Sequence
from dataclasses import dataclass

from runs.kernel.agents.context import Context
from runs.kernel.agents.guardrails import BudgetGuard, RequiredTool
from runs.kernel.agents.wrap_up import ANSWER_NOW, AS_JSON, GO_ON, WrapUp, what_ran_out
from runs.kernel.gate.gate import Gate
from runs.kernel.gate.model_call import ModelCall, TooLarge
from runs.kernel.gate.prompt_bound import PromptBound
from runs.kernel.gate.state import OpenModel
from runs.kernel.messages import Message, Reply, ToolSchema
from runs.kernel.record.conversation import Conversation
from runs.kernel.record.transcript import Branch, Entry
from runs.kernel.terms.terms import AgentSpec
from runs.kernel.text import Json
from runs.kernel.tools import BUILT_IN


@dataclass
class Steps:
    gate: Gate
    branch: Branch
    conversation: Conversation
    spec: AgentSpec
    budget: BudgetGuard
    required: RequiredTool
    model: OpenModel
    instructions: str
    tools: Sequence[ToolSchema]

    def __post_init__(self) -> None:
        self._bound = PromptBound()
        self._wrap_up = WrapUp(self.gate, self.budget, self.model)
        self._context: Context | None = None

    @property
    def wrapped_up_in_an_earlier_run(self) -> bool:
        note = self.conversation.wrap_up
        return note is not None and note.run_id != self.gate.run.spec.run_id

    async def next(self) -> Reply:
        """The recorded reply, or else a new one. If that overflows the model's context, it is asked for with less."""
        if self.branch.peek():
            return await ModelCall(self.gate, self.branch, self.spec.model, ()).send()
        context = self._context = self._context or await self._open_context()
        if self.wrapped_up_in_an_earlier_run:
            self.branch.add("note", GO_ON)
        step, history_tokens = self.budget.take_step(), self._tokens_for_history()
        while True:
            try:
                return await self._ask(context, step, history_tokens)
            except TooLarge as overflow:
                context.overflowed(overflow.context_tokens)

    async def aside(self, branch: Branch, messages: Sequence[Message]) -> Reply:
        """A step that is no part of the conversation."""
        call = ModelCall(self.gate, branch, self.spec.model, messages)
        return await call.send() if branch.peek() else await self._send(call, self.budget.take_step())

    async def _ask(self, context: Context, step: int, history_tokens: int | None) -> Reply:
        await context.fit(history_tokens)
        self._warn_if_running_out(step, context.size)
        size, messages = context.size, self.conversation.messages()
        force = self.required.tool if messages[-1].role == "user" and not self.required.met else None
        call = ModelCall(self.gate, self.branch, self.spec.model, messages, self.tools, force, bound=self._bound)
        call.cache_points, call.may_shrink = context.cache_points(), context.can_shrink
        call.answer_schema = self.spec.output_schema
        call.streams = call.answer_schema is None  # Until it has been checked, it is not an answer.
        reply = await self._send(call, step)
        context.measured(size, reply.usage)
        self._wrap_up.measured(size, reply.usage)
        return reply

    async def _send(self, call: ModelCall, step: int) -> Reply:
        call.step = step
        call.may_show = lambda: self.required.met and self.budget.tokens_left >= 0
        reply = await call.send()
        self.budget.check_tokens()
        return reply

    def _tokens_for_history(self) -> int | None:
        """At a message's first step: a share of the budget that leaves room for a few steps."""
        if self.conversation.said[-1] is not self.conversation.task:
            return None
        return self.budget.tokens // (min(self.budget.max_steps, 3) + 1)

    async def _open_context(self) -> Context:
        known = self.conversation.prompt
        tools = [[tool.name, tool.description, tool.parameters] for tool in self.tools]
        data: Json = {"listing": await self._listing(known), "tools": tools}
        if not known or (known.text, known.data) != (self.instructions, data):
            self.branch.add("prompt", self.instructions, **data)
        return Context(self.gate, self.branch, self.conversation, self.model)

    async def _listing(self, prompt: Entry | None) -> str | None:
        """It stays as the conversation first saw it, so that the start of the prompt never changes."""
        terms, workspace = self.gate.run.terms, self.gate.run.workspace
        if not workspace or not any(
            each.name in BUILT_IN and each.name not in terms.remote_tools for each in self.tools
        ):
            return None
        known: str | None = prompt.data["listing"] if prompt else None
        return known or terms.keyring.scrub(await workspace.listing())

    def _warn_if_running_out(self, step: int, size: int) -> None:
        if not self.spec.manifest.runtime.wrap_up or self.conversation.wrap_up:
            return
        setting = self._wrap_up.running_out(step, size)
        if setting and self.required.met:
            note = ANSWER_NOW.format(what=what_ran_out(setting))
            self.branch.add("note", note if self.spec.output_schema is None else note + AS_JSON, ran_out=setting)
            self.gate.record("guardrail", {"action": "wrap_up", "ran_out": setting})
