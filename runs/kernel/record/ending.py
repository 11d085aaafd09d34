"""How a run ended."""

from dataclasses import dataclass, field
from typing import Any

from runs.kernel.messages import Message
from runs.kernel.text import Json


@dataclass
class Ending:
    """Kept apart from the trace, so that dropping events loses none of it."""

    outcome: str = "ok"
    answer: str | None = None
    result: Any = None
    error: Json | None = None
    usage: Json = field(default_factory=dict)
    charged_microusd: int | None = None
    withheld: int = 0
    peaks: dict[str, int] = field(default_factory=dict)
    conversation: list[Message] | None = None  # None leaves the session's as it was.
    read_nothing: bool = False
    failed_agents: list[str] = field(default_factory=list)
