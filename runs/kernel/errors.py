"""The three ways in which something does not go through: before a run, ending it, or inside one call."""

from dataclasses import dataclass
from typing import Literal

from runs.kernel.text import Json

Stopped = Literal["error", "killed", "wall_budget", "max_steps", "limit", "lost"]
_FACTS = ("value", "agent", "bundle", "key", "model", "needed", "remaining", "unit")


@dataclass(eq=False)
class Refusal(Exception):
    """Input that Planter will not act on. Nothing was started or stored."""

    code: str
    message: str
    status: int = 422
    limit: str | None = None
    value: int | None = None  # The limit's.
    bundle: str | None = None
    key: str | None = None  # The setting at fault, by its path in the manifest.

    def __str__(self) -> str:
        return self.message


@dataclass(eq=False)
class Stop(Exception):
    """Ends an agent or a run without an answer."""

    stopped: Stopped
    code: str
    message: str
    hint: str | None = None
    limit: str | None = None
    value: int | None = None  # The limit's.
    reason: str | None = None  # Set when the agent records a `killed` event.
    by: str | None = None
    agent: str | None = None  # The agent that it stopped, unless it is the whole run's.
    bundle: str | None = None  # Whose manifest holds `key`.
    key: str | None = None  # The setting that would cure it, by its path in the manifest.
    model: str | None = None  # The alias whose failure or ceiling it is.
    needed: int | None = None  # These three are of a reservation that did not fit.
    remaining: int | None = None
    unit: Literal["microusd", "tokens"] | None = None

    def __str__(self) -> str:
        return self.message

    def payload(self) -> Json:
        """As `run_error` has it. The facts that do not apply are left out."""
        always = {name: getattr(self, name) for name in ("stopped", "code", "message", "hint", "limit")}
        return always | {name: fact for name in _FACTS if (fact := getattr(self, name)) is not None}

    def kill_payload(self) -> Json:
        return {"reason": self.reason, "by": self.by, "message": self.message}

    @classmethod
    def requested(cls, by: str) -> Stop:
        return cls("killed", "run/killed", f"Killed by {by}.", reason="requested", by=by)

    @classmethod
    def lost(cls, cause: str) -> Stop:
        return cls(
            "lost", "run/lost", cause, "What it had finished is kept. Continue the run, or send the message again."
        )

    @classmethod
    def out_of_time(cls, seconds: float) -> Stop:
        message = f"The wall budget of {seconds:g} s ran out."
        hint = "Raise budget.wall_seconds in the manifest."
        return cls("wall_budget", "run/wall_budget", message, hint, key="budget.wall_seconds")


class CallFailed(Exception):
    """One tool call or evaluation failed. Its caller is told, and the run goes on."""

    def __init__(self, message: str, limit: str | None = None) -> None:
        super().__init__(message)
        self.message, self.limit = message, limit


class UnusableCall(CallFailed):
    """A call that was never run, because it broke the protocol. It counts toward `protocol_errors`."""
