"""The guardrails that watch one agent handle one message."""

import json
from dataclasses import dataclass

from runs.kernel.documents.manifest import Manifest
from runs.kernel.errors import Stop
from runs.kernel.gate.gate import Gate
from runs.kernel.gate.tool_call import given
from runs.kernel.text import Json

REPEAT_WARNING = (
    "\n\n[You have now made this exact call twice. A third will end the run. "
    "Use what you have, or try something different.]"
)


class RequiredTool:
    """No answer passes until the tool has succeeded. The first try is sent back; the second ends the agent."""

    def __init__(self, gate: Gate, tool: str | None) -> None:
        self._gate, self.tool = gate, tool
        self._reprompted = False

    @property
    def met(self) -> bool:
        return self.tool is None or self.tool in self._gate.succeeded

    def withhold(self, answer: str) -> str:
        """Drop the answer, and return what to tell the model."""
        self._gate.run.withheld += 1
        action = "refused" if self._reprompted else "reprompt"
        self._gate.record("guardrail", {"action": action, "tool": self.tool, "withheld_answer": answer})
        if self._reprompted:
            raise Stop(
                "error",
                "guardrail/required_tool",
                f"The model answered twice without a successful {self.tool}, so its answer was withheld.",
                "The model may be too weak to use tools. Check it with `planter models doctor`.",
            )
        self._reprompted = True
        return f"Your answer was discarded, because no call of {self.tool} has succeeded yet. Call {self.tool} now."


class BudgetGuard:
    def __init__(self, gate: Gate, manifest: Manifest, max_steps: int | None = None) -> None:
        self._gate, self._tokens = gate, manifest.budget.tokens
        self.max_steps = min(manifest.runtime.max_steps, max_steps or manifest.runtime.max_steps)
        self.step = 0

    @property
    def has_tokens(self) -> bool:
        return self._gate.tokens <= self._tokens

    def take_step(self) -> int:
        if self.step >= self.max_steps:
            message = f"The agent used all {self.max_steps} of its steps without answering."
            raise Stop("max_steps", "guardrail/max_steps", message, "Raise runtime.max_steps in the manifest.")
        self.step += 1
        return self.step

    def check_tokens(self) -> None:
        if not self.has_tokens:
            message = f"The agent used {self._gate.tokens} tokens, over its budget of {self._tokens}."
            hint = "Raise budget.tokens in the manifest."
            raise Stop("killed", "guardrail/token_budget", message, hint, reason="token_budget")


@dataclass
class Repeats:
    """The calls so far of one tool with one set of arguments."""

    may_repeat: bool
    count: int = 0
    result: int | None = None
    workspace: object = None

    def saw(self, result: str) -> str:
        """Note the call's result, and return any warning to add to it."""
        if self.may_repeat and self.result != hash(result):
            self.count, self.result = 1, hash(result)
        return REPEAT_WARNING if self.count == 2 else ""


class LoopDetector:
    def __init__(self, gate: Gate, may_repeat: list[str]) -> None:
        self._gate, self._may_repeat = gate, may_repeat
        self._seen: dict[tuple[str, str], Repeats] = {}

    async def admit(self, tool: str, args: Json) -> Repeats:
        """Raises `Stop` rather than admit a third equal call."""
        key = tool, json.dumps(args, sort_keys=True)
        repeats = self._seen.setdefault(key, Repeats(tool in self._may_repeat))
        if repeats.may_repeat and (workspace := self._gate.run.workspace):
            fingerprint = await workspace.fingerprint()
            if fingerprint != repeats.workspace:
                repeats.count, repeats.workspace = 0, fingerprint
        repeats.count += 1
        if repeats.count >= 3:
            message = f"The agent called {tool} a third time with the same arguments: {json.dumps(given(args)):.200}"
            hint = f"If repeating {tool} is part of the work, list it in runtime.may_repeat."
            raise Stop("killed", "guardrail/loop", message, None if repeats.may_repeat else hint, reason="loop")
        return repeats
