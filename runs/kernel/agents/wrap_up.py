"""Sees a limit coming, so that an agent can answer with what it has. It only advises: the limits bind as ever."""

import time

from runs.kernel.agents.guardrails import BudgetGuard
from runs.kernel.gate.gate import Gate
from runs.kernel.gate.models import output_cap
from runs.kernel.gate.reservation import rooms
from runs.kernel.gate.state import OpenModel
from runs.kernel.messages import Usage
from runs.kernel.record.ledger import BYTES_PER_TOKEN

ANSWER_NOW = (
    "[You are about to run out of {what}. Call no more tools. Answer now with what you have found so far, "
    "and say what you did not get to.]"
)
AS_JSON = " [Your answer must still be JSON that fits the schema, so say that inside it.]"
GO_ON = "[You have room again. Go on with what you did not get to, and then give your whole answer.]"
PAGE_BYTES = 20_000  # The most that one more step is expected to add.
_CALLS = "workflow_capability_calls"
_WHAT = {"max_steps": "steps", "wall_seconds": "time", "ms": "time", "tokens": "tokens", "microusd": "money"}


def what_ran_out(setting: str) -> str:
    return _WHAT.get(setting) or _WHAT.get(setting.rpartition("_")[2], "steps")


def last_line(setting: str) -> str:
    return f"\n\n[This answer is partial: the agent ran out of {what_ran_out(setting)} ({setting}).]"


class WrapUp:
    """It expects each step to be like the largest so far."""

    def __init__(self, gate: Gate, budget: BudgetGuard, model: OpenModel) -> None:
        self._gate, self._budget = gate, budget
        self._prices, self._cap = model.prices, output_cap(gate, model.settings)
        self._size = self._prompt = 0  # Of the latest request, in bytes and in tokens.
        self._growth = self._completion = 0  # The most so far, in bytes and in tokens.
        self._slowest = 0.0
        self._asked_at: float | None = None

    def measured(self, size: int, usage: Usage | None) -> None:
        self._size, self._prompt = size, usage.prompt if usage else size // BYTES_PER_TOKEN
        self._completion = max(self._completion, usage.completion if usage else 0)

    def running_out(self, step: int, size: int) -> str | None:
        """Before each step, whose request has `size` bytes: the setting that leaves no room for another after it."""
        now = time.monotonic()
        self._slowest, self._asked_at = max(self._slowest, now - (self._asked_at or now)), now
        if step == 1:
            return None
        added = size - self._size
        if self._size:
            self._growth = max(self._growth, min(added, PAGE_BYTES))
        prompt = max(self._prompt + added // BYTES_PER_TOKEN, 0)
        return self._steps(step) or self._tokens(prompt) or self._money(prompt) or self._time()

    def _steps(self, step: int) -> str | None:
        if step >= self._budget.max_steps:
            return "max_steps"
        for name, key in (_CALLS, ""), (f"{_CALLS}_per_name", "llm_request"):
            for scope in self._gate.meters.scopes:
                if (limit := scope.limits.get(name)) and scope.used(name, key) + 1 >= limit:
                    return name
        return None

    def _tokens(self, prompt: int) -> str | None:
        two_steps = 2 * (prompt + self._completion) + self._growth // BYTES_PER_TOKEN
        return "tokens" if self._budget.tokens_left < two_steps + min(self._cap, prompt // 4) else None

    def _money(self, prompt: int) -> str | None:
        """This step must be paid for, and the next one reserved, at a token for each new byte."""
        next_bound = prompt + self._completion + self._growth + 500
        needed = {"tokens": prompt + self._completion + next_bound + self._cap, "microusd": 0}
        if self._prices:
            needed["microusd"] = self._prices.bound(prompt, self._completion) + self._prices.bound(
                next_bound, self._cap
            )
        return next((room.name for room in rooms(self._gate) if needed[room.unit] > max(0, room.left)), None)

    def _time(self) -> str | None:
        """An answer takes longer to write than a call."""
        for name, clock in self._gate.clocks.items():
            if clock.left < max(2.5 * self._slowest, min(60, clock.seconds / 20)):
                from_wall = name == "wall_seconds" or self._gate.run.terms.effective[name].source == "wall_seconds"
                return "wall_seconds" if from_wall else name
        return None
