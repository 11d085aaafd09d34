"""Every limit, one row each. Validation, the admin, the JSON Schemas and the reference page all read this table."""

from dataclasses import dataclass
from typing import Literal

WORD_BYTES = 8


@dataclass(frozen=True)
class Limit:
    name: str
    meaning: str
    unit: Literal["ms", "bytes", "words", "count"]
    scope: Literal["ordinary", "optional", "host_only"] = "ordinary"
    default: int | None = None
    ceiling: int | None = None
    minimum: int = 1
    maximum: int = 2_592_000_000
    in_identity: bool = True
    # What reaching it does: end the run, fail one call, hold work to the value, or shorten the trace.
    effect: Literal["ends_run", "fails_call", "caps", "trims"] = "ends_run"

    @property
    def cure(self) -> str:
        if self.scope == "host_only":
            return f"raise limits.{self.name} in the host policy"
        return f"raise limits.{self.name} in the manifest, and the installed host ceiling if it is lower"

    def problem_with(self, value: object) -> str | None:
        if type(value) is not int:
            return f"must be a whole number, written in digits alone, not {value!r:.60}"
        if not self.minimum <= value <= self.maximum:
            return f"must be between {self.minimum} and {self.maximum}, not {value}"
        return None


# fmt: off
GROUPS: dict[str, list[Limit]] = {
    "Time": [
        Limit("run_duration_ms", "The whole run, from preflight on. Only a wait for a person is left out.",
              unit="ms", default=30_000, ceiling=1_800_000),
        Limit("workflow_timeout_ms", "The workflow, built-in or not, on a clock of its own.",
              unit="ms", default=30_000, ceiling=1_800_000),
        Limit("parallel_timeout_ms", "One pmap or pcalls.",
              unit="ms", default=60_000, ceiling=600_000),
    ],
    "Models and money": [
        Limit("llm_cost_microusd", "What a run may spend on models. Each call is reserved before it is sent.",
              unit="count", scope="optional", maximum=2**53 - 1),
        Limit("llm_total_tokens", "Prompt and completion tokens of a run. Each call is reserved before it is sent.",
              unit="count", scope="optional", maximum=2**53 - 1),
        Limit("llm_request_timeout_ms", "One model call, with its retries and validation.",
              unit="ms", default=120_000, ceiling=120_000, minimum=100, maximum=1_800_000),
        Limit("llm_request_output_tokens", "The output cap sent with each model call.",
              unit="count", default=4096, ceiling=65_536, maximum=1_000_000, effect="caps"),
    ],
    "Calls": [
        Limit("workflow_capability_calls", "Model calls, and a workflow's own tool calls.",
              unit="count", default=256, ceiling=4096),
        Limit("workflow_capability_calls_per_name", "Model calls, or a workflow's own calls of any one tool.",
              unit="count", default=128, ceiling=2048),
        Limit("mission_capability_calls", "Tool calls by a model or its programs.",
              unit="count", default=256, ceiling=4096),
        Limit("mission_capability_calls_per_name", "Calls of any one tool by a model or its programs.",
              unit="count", default=128, ceiling=2048),
        Limit("live_provider_tasks", "Model and tool calls in flight at once, and the width of a pmap or pcalls.",
              unit="count", default=8, ceiling=8, effect="caps"),
        Limit("protocol_errors", "Unusable tool calls and plans that a run forgives.",
              unit="count", default=64, ceiling=512),
    ],
    "Sizes": [
        Limit("capability_argument_bytes", "The encoded arguments of one call. For a model call it ends the run.",
              unit="bytes", default=262_144, ceiling=4_000_000, effect="fails_call"),
        Limit("capability_result_bytes", "The result of one call. For a model call it ends the run.",
              unit="bytes", default=1_000_000, ceiling=16_000_000, effect="fails_call"),
        Limit("provider_heap_words", "Memory held to read one reply or tool output. For a reply it ends the run.",
              unit="words", default=5_000_000, ceiling=5_000_000, effect="fails_call"),
        Limit("terminal_result_bytes", "The encoded answer or result.",
              unit="bytes", default=1_000_000, ceiling=16_000_000),
        Limit("entry_source_bytes", "workflow.py, or else prompt.md.",
              unit="bytes", default=262_144, ceiling=4_000_000),
    ],
    "Programs": [
        Limit("workflow_heap_words", "Sandbox memory of the workflow.",
              unit="words", default=8_000_000, ceiling=8_000_000),
        Limit("workflow_loop_iterations", "Turns of any one loop or comprehension in the workflow.",
              unit="count", scope="optional"),
        Limit("subordinate_evaluations", "Evaluations in a run.",
              unit="count", default=128, ceiling=2048),
        Limit("subordinate_source_checks", "Source checks in a run.",
              unit="count", default=128, ceiling=2048),
        Limit("subordinate_source_bytes", "The source of one evaluation or check.",
              unit="bytes", default=131_072, ceiling=2_000_000, effect="fails_call"),
        Limit("evaluation_timeout_ms", "One evaluation or REPL input, its tool calls included.",
              unit="ms", default=30_000, ceiling=600_000, effect="fails_call"),
        Limit("evaluation_admission_timeout_ms", "The wait for the run's single evaluation slot.",
              unit="ms", default=10_000, ceiling=600_000),
        Limit("evaluation_heap_words", "Sandbox memory of one evaluation.",
              unit="words", default=1_250_000, ceiling=1_250_000, effect="fails_call"),
        Limit("evaluation_loop_iterations", "Turns of any one loop or comprehension in an evaluation.",
              unit="count", scope="optional", effect="fails_call"),
        Limit("evaluation_memory_bytes", "Definitions kept between evaluations.",
              unit="bytes", default=2_000_000, ceiling=32_000_000, effect="fails_call"),
        Limit("evaluation_history_bytes", "Each of the last three values, and the three together.",
              unit="bytes", default=1_000_000, ceiling=16_000_000, effect="fails_call"),
    ],
    "Events": [
        Limit("event_payload_bytes", "One event's payload. A larger one is clipped and marked.",
              unit="bytes", default=262_144, ceiling=4_000_000, minimum=8211, effect="trims"),
        Limit("normal_event_count", "Events stored for a run.",
              unit="count", default=256, ceiling=4096, minimum=3, effect="trims"),
        Limit("normal_event_bytes", "Bytes of events stored for a run.",
              unit="bytes", default=4_000_000, ceiling=64_000_000, effect="trims"),
    ],
    "Providers": [
        Limit("local_preflight_timeout_ms", "Resolving the selected providers' credentials and programs.",
              unit="ms", scope="host_only", default=5000, minimum=100, maximum=30_000),
        Limit("selection_validation_timeout_ms", "Starting the selected tool servers and checking their tools.",
              unit="ms", scope="host_only", default=5000, minimum=100, maximum=30_000),
        Limit("provider_cleanup_timeout_ms", "Closing tool servers after the run; then they are killed.",
              unit="ms", scope="host_only", default=5000, minimum=100, maximum=30_000, effect="fails_call"),
        Limit("doctor_connectivity_timeout_ms", "One provider's check in doctor --connect.",
              unit="ms", scope="host_only", default=10_000, minimum=100, maximum=30_000, in_identity=False,
              effect="fails_call"),
    ],
}
# fmt: on

CATALOG: dict[str, Limit] = {limit.name: limit for group in GROUPS.values() for limit in group}
