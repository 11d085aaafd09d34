"""What a run starts from, and what it leaves when it waits for a person."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from runs.kernel.record.ledger import Receipt
from runs.kernel.record.transcript import Entry
from runs.kernel.text import Json


@dataclass(frozen=True)
class Approval:
    """A call that waits for a person. The id is a digest of all that they are shown."""

    id: str
    agent_id: str
    tool: str
    args: Json
    diff: str | None


@dataclass(frozen=True)
class Decision:
    id: str
    allow: bool
    by: str
    note: str = ""
    for_run: bool = False
    tool: str = ""  # Known once it is stored.


@dataclass
class Tally:
    """What one agent has used."""

    steps: int = 0
    tokens: int = 0
    seconds: float = 0
    counts: list[Any] = field(default_factory=list)  # Its meters'.


@dataclass
class Pause:
    """A waiting run's use so far. It goes on from here, so that a wait renews no budget."""

    awaited: list[str] = field(default_factory=list)  # Approvals, by id.
    agents: dict[str, Tally] = field(default_factory=dict)
    clocks: dict[str, float] = field(default_factory=dict)  # Seconds used of each of the run's.
    calls: dict[str, int] = field(default_factory=dict)
    last_call: int = 0
    withheld: int = 0
    trips: list[str] = field(default_factory=list)
    peaks: dict[str, int] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)  # Of a workflow's agents, by branch.
    partial: str | None = None
    told: list[str] = field(default_factory=list)  # Those events that an agent records once.
    trace: Json = field(default_factory=dict)

    @classmethod
    def from_json(cls, stored: Json) -> Pause:
        fields: Json = stored | {"agents": {name: Tally(**tally) for name, tally in stored["agents"].items()}}
        return cls(**fields)


@dataclass(frozen=True)
class Past:
    history: Sequence[Entry] = ()  # The session's conversation before this job.
    job: Sequence[Entry] = ()  # All of the runs that this one continues, and its own from before it waited.
    pause: Pause | None = None
    receipts: Sequence[Receipt] = ()
    decisions: Sequence[Decision] = ()
