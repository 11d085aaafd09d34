"""The guardrails that watch one agent handle one message."""

import json
from collections.abc import Hashable
from dataclasses import dataclass, field

from runs.kernel.documents.manifest import Manifest
from runs.kernel.errors import Stop
from runs.kernel.gate.gate import Gate
from runs.kernel.gate.tool_call import given
from runs.kernel.record.conversation import Conversation
from runs.kernel.record.transcript import Branch, Entry
from runs.kernel.text import Json

REPEAT_WARNING = (
    "\n\n[You have now made this exact call twice. A third will end the run. "
    "Use what you have, or try something different.]"
)
# A small model passes over words in a tool's result, and makes the call again. It does answer a question.
_SAME = "That result is the same as before."
STALLED = f"{_SAME} What does it tell you about your task? Say so in your own words before you go on."
STALLED_BEFORE_READING = f"{_SAME} Make a different call now, of {{tool}}."


class RequiredTool:
    """No answer passes until the tool has succeeded. The first try is sent back; the second ends the agent."""

    def __init__(self, gate: Gate, branch: Branch, tool: str | None) -> None:
        self._gate, self._branch, self.tool = gate, branch, tool
        self._reprompted = False

    @property
    def met(self) -> bool:
        return self.tool is None or self.tool in self._gate.succeeded

    def withhold(self, answer: str, *, is_new: bool) -> None:
        """Drop the answer, and tell the model. One that is not new was dropped before, and is only counted."""
        if is_new:
            self._gate.run.withheld += 1
            action = "refused" if self._reprompted else "reprompt"
            self._gate.record("guardrail", {"action": action, "tool": self.tool, "withheld_answer": answer})
        if self._reprompted:
            raise Stop(
                "error",
                "guardrail/required_tool",
                f"The model answered twice without a successful {self.tool}, so its answer was withheld.",
                "The model may be too weak to use tools. Check it with `planter models doctor`.",
                key="runtime.require_tool",
            )
        self._reprompted = True
        if is_new:
            why = f"Your answer was discarded, because no call of {self.tool} has succeeded yet."
            self._branch.add("note", f"{why} Call {self.tool} now.")


class BudgetGuard:
    def __init__(self, gate: Gate, manifest: Manifest, max_steps: int | None = None) -> None:
        self._account, self.tokens = gate.account, manifest.budget.tokens
        self.max_steps = min(manifest.runtime.max_steps, max_steps or manifest.runtime.max_steps)

    @property
    def tokens_left(self) -> int:
        return self.tokens - self._account.tokens

    def take_step(self) -> int:
        if self._account.steps >= self.max_steps:
            message = f"The agent used all {self.max_steps} of its steps without answering."
            hint = "Raise runtime.max_steps in the manifest."
            raise Stop("max_steps", "guardrail/max_steps", message, hint, key="runtime.max_steps")
        self._account.steps += 1
        return self._account.steps

    def check_tokens(self) -> None:
        if self.tokens_left < 0:
            message = f"The agent used {self._account.tokens} tokens, over its budget of {self.tokens}."
            hint = "Raise budget.tokens in the manifest."
            raise Stop("killed", "guardrail/token_budget", message, hint, reason="token_budget", key="budget.tokens")


@dataclass
class Repeats:
    """The calls so far of one tool with one set of arguments."""

    may_repeat: bool
    results: list[int] = field(default_factory=list)  # Their positions in the conversation.
    latest: int | None = None  # A hash of the last one.
    workspace: str | None = None
    told_nothing_new: bool = False

    def saw(self, result: str) -> str:
        """Note the call's result, and return any warning to add to it."""
        is_the_same = self.latest == hash(result)
        self.latest = hash(result)
        if self.may_repeat and not is_the_same:
            self.results = []
        self.told_nothing_new = is_the_same and bool(self.results)
        return REPEAT_WARNING if self.results else ""


class LoopDetector:
    def __init__(self, gate: Gate, conversation: Conversation, may_repeat: list[str]) -> None:
        self._gate, self._conversation, self._may_repeat = gate, conversation, may_repeat
        self._seen: dict[tuple[str, Hashable], Repeats] = {}

    async def admit(self, tool: str, args: Json, recorded: Entry | None) -> Repeats:
        """Raises `Stop` rather than admit a third equal call. A call whose result was removed no longer counts.

        A call that is `recorded` was admitted before, with the workspace as it was then.
        """
        key = tool, _comparable(args)
        repeats = self._seen.setdefault(key, Repeats(tool in self._may_repeat))
        repeats.results = [position for position in repeats.results if position in self._conversation.results]
        if repeats.may_repeat and (workspace := self._gate.run.workspace):
            fingerprint = recorded.data.get("workspace") if recorded else await workspace.fingerprint()
            if fingerprint != repeats.workspace:
                repeats.results, repeats.workspace = [], fingerprint
        if len(repeats.results) >= 2 and not recorded:
            message = f"The agent called {tool} a third time with the same arguments: {json.dumps(given(args)):.200}"
            stop = Stop("killed", "guardrail/loop", message, reason="loop", key="runtime.may_repeat")
            if not repeats.may_repeat:
                stop.hint = f"If repeating {tool} is part of the work, list it in runtime.may_repeat."
            raise stop
        return repeats


def _comparable(value: object) -> Hashable:
    """Equal for equal JSON, whatever the order of its keys."""
    if isinstance(value, dict):
        return frozenset([(key, _comparable(member)) for key, member in value.items()])
    return tuple(map(_comparable, value)) if isinstance(value, list) else repr(value)
