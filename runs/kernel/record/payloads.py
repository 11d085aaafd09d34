"""What each kind of event holds. The API's description is made from these, and the tests hold every event to them.

A payload that `event_payload_bytes` has clipped keeps its shape, and gains `clipped` and `original_bytes`.
"""

from typing import Any, Literal, NotRequired, TypedDict

from runs.kernel.errors import Stopped

Unit = Literal["microusd", "tokens"]


class Payload(TypedDict):
    clipped: NotRequired[bool]
    original_bytes: NotRequired[int]


class RunStarted(Payload):
    message: str
    input: dict[str, Any] | None
    bundle: str
    model: str | None
    drill: bool
    private: bool
    read_only: NotRequired[bool]
    continues: NotRequired[str | None]


class PlannedAgent(TypedDict):
    id: str
    bundle: NotRequired[str]
    role: NotRequired[str]
    task: str
    depends_on: list[str]


class Plan(Payload):
    reason: str
    agents: list[PlannedAgent]
    private: bool


class AgentBudget(TypedDict):
    max_steps: int
    tokens: int
    wall_seconds: float | None


class AgentSpawned(Payload):
    bundle: str
    model: str | None
    tools: list[str]
    require_tool: str | None
    read_only: bool
    private: bool
    budget: AgentBudget


class AgentFinished(Payload):
    outcome: Literal["ok", "skipped"] | Stopped
    partial: NotRequired[str | None]
    bundle: NotRequired[str]
    message: NotRequired[str]
    hint: NotRequired[str | None]
    steps: NotRequired[int]
    tokens: NotRequired[int]


class Amounts(TypedDict):
    tokens: int
    microusd: int | None


class Attempt(Payload):
    step: int | None
    attempt: int
    model: str


class ModelCall(Attempt):
    reserved: Amounts
    max_tokens: int
    forced_tool: str | None
    branch: NotRequired[str]  # With `position`: where the transcript holds what was sent.
    position: NotRequired[int]


class Outcome(Attempt):
    prompt_tokens: int
    completion_tokens: int
    estimated: bool
    latency_ms: int
    receipt: dict[str, Any]


class ModelResult(Outcome):
    text: str
    calls: list[str]
    cut: bool


class ModelError(Outcome):
    code: str
    message: str
    hint: str
    status: int | None
    will_retry: bool


class WaitingForRoom(Payload):
    limit: str
    needed: int
    unit: Unit


class ContextTrimmed(Payload):
    reason: Literal["cost", "size", "overflow"]
    removed: int
    cut: int
    summary: str | None
    bytes: int


class Call(Payload):
    call: int
    tool: str
    inside: NotRequired[int]  # The evaluation that made it.


class ToolCall(Call):
    args: dict[str, Any] | str


class ToolResult(Call):
    ok: bool
    output: str
    latency_ms: NotRequired[int]
    limit: NotRequired[str]
    diff: NotRequired[str]
    exit_code: NotRequired[int | None]
    refused: NotRequired[bool]
    denied: NotRequired[bool]
    unknown: NotRequired[bool]


class Evaluation(Payload):
    call: int
    mission: str
    source: str
    ok: bool
    value: str | None
    error: str | None
    limit: str | None
    printed: str
    latency_ms: int


class ApprovalRequested(Payload):
    id: str
    tool: str
    args: dict[str, Any]
    diff: str | None


class ApprovalDecided(Payload):
    id: str
    tool: str
    allow: bool
    by: str
    note: str
    for_run: bool


class Guardrail(Payload):
    action: Literal["reprompt", "refused", "wrap_up", "sent_back"]
    fault: NotRequired[str]
    tool: NotRequired[str]
    withheld_answer: NotRequired[str]
    ran_out: NotRequired[str]


class Killed(Payload):
    reason: Literal["requested", "loop", "token_budget"]
    by: str | None
    message: str


class LimitExceeded(Payload):
    limit: str
    value: int
    message: str
    fatal: bool


class AssistantMessage(Payload):
    text: NotRequired[str]
    read_nothing: NotRequired[bool]
    result: NotRequired[Any]
    partial: NotRequired[str | None]


class RunError(Payload):
    stopped: Stopped
    code: str
    message: str
    hint: str | None
    limit: str | None
    value: NotRequired[int]
    agent: NotRequired[str]
    bundle: NotRequired[str]
    key: NotRequired[str]
    model: NotRequired[str]
    needed: NotRequired[int]
    remaining: NotRequired[int]
    unit: NotRequired[Unit]


class EventsDropped(Payload):
    count: int
    by_kind: dict[str, int]


class RunStopped(Payload):
    outcome: Literal["ok"] | Stopped
    partial: NotRequired[str | None]
    usage: dict[str, Any]


PAYLOADS: dict[str, type] = {
    "run_started": RunStarted,
    "plan": Plan,
    "agent_spawned": AgentSpawned,
    "agent_finished": AgentFinished,
    "model_call": ModelCall,
    "model_result": ModelResult,
    "model_error": ModelError,
    "waiting_for_room": WaitingForRoom,
    "context_trimmed": ContextTrimmed,
    "tool_call": ToolCall,
    "tool_result": ToolResult,
    "evaluation": Evaluation,
    "approval_requested": ApprovalRequested,
    "approval_decided": ApprovalDecided,
    "guardrail": Guardrail,
    "killed": Killed,
    "limit_exceeded": LimitExceeded,
    "assistant_message": AssistantMessage,
    "run_error": RunError,
    "events_dropped": EventsDropped,
    "run_stopped": RunStopped,
}
