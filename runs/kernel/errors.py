"""The three ways in which something does not go through: before a run, ending it, or inside one call."""

from dataclasses import dataclass
from typing import Literal

from runs.kernel.text import Json

Stopped = Literal["error", "killed", "wall_budget", "max_steps", "limit", "lost"]


class Refusal(Exception):
    """Input that Planter will not act on. Nothing was started or stored."""

    def __init__(self, code: str, message: str, status: int = 422) -> None:
        super().__init__(message)
        self.code, self.message, self.status = code, message, status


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

    def __str__(self) -> str:
        return self.message

    def payload(self) -> Json:
        return {
            "stopped": self.stopped,
            "code": self.code,
            "message": self.message,
            "hint": self.hint,
            "limit": self.limit,
        }

    def kill_payload(self) -> Json:
        return {"reason": self.reason, "by": self.by, "message": self.message}

    @classmethod
    def requested(cls, by: str) -> "Stop":
        return cls("killed", "run/killed", f"Killed by {by}.", reason="requested", by=by)

    @classmethod
    def lost(cls, cause: str) -> "Stop":
        return cls("lost", "run/lost", cause, "The run will not be repeated. Send the message again.")

    @classmethod
    def out_of_time(cls, seconds: float) -> "Stop":
        message = f"The wall budget of {seconds:g} s ran out."
        return cls("wall_budget", "run/wall_budget", message, "Raise budget.wall_seconds in the manifest.")


class CallFailed(Exception):
    """One tool call or evaluation failed. Its caller is told, and the run goes on."""

    def __init__(self, message: str, limit: str | None = None) -> None:
        super().__init__(message)
        self.message, self.limit = message, limit


class UnusableCall(CallFailed):
    """A call that was never run, because it broke the protocol. It counts toward `protocol_errors`."""
