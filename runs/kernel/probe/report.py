"""What a probe found."""

from dataclasses import asdict, dataclass, field
from typing import Literal

from runs.kernel.text import Json

Status = Literal["ok", "warning", "failed", "skipped"]

REACHABLE = "reachable"
PRESENT = "present"
TOOLS = "calls a tool"
FORCING = "obeys forcing"
CAP = "obeys the output cap"
USAGE = "reports usage"
CURRENT = "up to date"  # Only ever a warning, about the model's age or its tariff.


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    detail: str
    hint: str | None = None


@dataclass
class Report:
    alias: str
    model: str
    checks: list[Check] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Nothing failed. A warning is something that the runtime makes up for."""
        return all(check.status != "failed" for check in self.checks)

    def json(self) -> Json:
        return asdict(self) | {"ok": self.ok}

    def skip_the_rest(self, *names: str) -> Report:
        made = {check.name for check in self.checks}
        self.checks += [Check(name, "skipped", "An earlier check failed.") for name in names if name not in made]
        return self
