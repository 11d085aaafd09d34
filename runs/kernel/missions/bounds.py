"""The sandbox's bounds as a run's limits: for workflows and evaluations alike, which one sets each and is breached."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from runs.kernel.errors import CallFailed, Stop
from runs.kernel.gate.gate import Gate
from runs.kernel.interpreter.errors import Resource
from runs.kernel.interpreter.execution import Bounds, Printed
from runs.kernel.limits.catalog import WORD_BYTES

KEPT = "evaluation_memory_bytes"


@dataclass(frozen=True)
class SandboxLimits:
    gate: Gate
    kind: Literal["workflow", "evaluation"]

    @cached_property
    def bounds(self) -> Bounds:
        seconds = self.gate.limit(f"{self.kind}_timeout_ms") / 1000
        return Bounds(self._heap_bytes, seconds, self.gate.meters.value(self._name("loops")))

    def printed(self) -> Printed:
        return Printed(self.gate.limit(self._name("printing")))

    def note(self, printed: Printed) -> None:
        self.gate.meters.note(self._name("printing"), printed.size)

    def breach(self, resource: Resource) -> Stop | CallFailed:
        name = self._name(resource)
        self.gate.meters.note(name, self.gate.limit(name) + 1)
        return self.gate.breach(name, fatal=self.kind == "workflow")

    @property
    def _heap_bytes(self) -> int:
        return self.gate.limit(self._name("heap")) * WORD_BYTES

    def _name(self, resource: Resource) -> str:
        match resource:
            case "loops":
                return f"{self.kind}_loop_iterations"
            case "printing":
                return "terminal_result_bytes" if self.kind == "workflow" else "capability_result_bytes"
            # Saving copies the definitions inside the heap. Where the heap has room for that, they were too large.
            case "saving" if 2 * self.gate.limit(KEPT) <= self._heap_bytes:
                return KEPT
        return f"{self.kind}_heap_words"
