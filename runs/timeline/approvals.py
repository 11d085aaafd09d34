"""What a person is shown of a call that waits for them."""

import shlex
from dataclasses import dataclass

from runs.kernel.text import Json
from runs.models import Approval, Run

DECISIONS_TOLD = 100  # A card that is still on a page is told who decided, if it is among the latest.


@dataclass(frozen=True)
class Card:
    id: str
    agent_id: str
    tool: str
    args: Json
    diff: str | None

    @property
    def extent(self) -> str:
        """Of a diff, whose end may be scrolled out of sight."""
        marks = [line[:1] for line in (self.diff or "").split("\n")[2:]]
        return f"+{marks.count('+'):,} −{marks.count('-'):,} lines" if self.diff else ""

    @property
    def command(self) -> str | None:
        """Quoted, so that each argument's ends show."""
        argv = self.args.get("argv") if self.tool == "execute" else None
        return shlex.join(map(str, argv)) if isinstance(argv, list) else None


def cards_of(run: Run) -> list[Card]:
    if not run.is_live:
        return []
    return [
        Card(*row) for row in run.approvals.filter(allow=None).values_list("id", "agent_id", "tool", "args", "diff")
    ]


def decided_of(run: Run) -> list[Approval]:
    return list(run.approvals.exclude(allow=None).order_by("-decided_at").defer("args", "diff")[:DECISIONS_TOLD])
