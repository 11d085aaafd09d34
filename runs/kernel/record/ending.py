"""How a run ends. A live run and one whose process has died both end here."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from runs.kernel.errors import Stop
from runs.kernel.record.ledger import Receipt, charged_microusd, usage_of
from runs.kernel.record.trace import Trace
from runs.kernel.text import Json


@dataclass
class Ending:
    """Kept apart from the trace, so that dropping events loses none of it."""

    outcome: str = "ok"
    answer: str | None = None
    result: Any = None
    partial: str | None = None  # The setting that ran out, if the answer was a wrap-up.
    error: Json | None = None
    usage: Json = field(default_factory=dict)
    charged_microusd: int | None = None
    withheld: int = 0
    trips: list[str] = field(default_factory=list)  # The guardrails and limits that stopped one of its agents alone.
    peaks: dict[str, int] = field(default_factory=dict)
    read_nothing: bool = False
    failed_agents: list[str] = field(default_factory=list)

    def fail(self, trace: Trace, agent_id: str, stop: Stop) -> None:
        self.outcome, self.error = stop.stopped, trace.scrubbed(stop.payload())
        trace.record(agent_id, "run_error", stop.payload())

    def close(
        self,
        trace: Trace,
        agent_id: str,
        receipts: Collection[Receipt],
        limits: Mapping[str, int | None],
        calls: Mapping[str, int],
    ) -> None:
        self.usage, self.charged_microusd = usage_of(receipts, limits, calls), charged_microusd(receipts)
        trace.close(agent_id, {"outcome": self.outcome, "partial": self.partial, "usage": self.usage})
