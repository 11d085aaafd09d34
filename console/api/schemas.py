"""What the API answers with. The types describe it in OpenAPI, and cost nothing when a reply is made."""

from datetime import datetime
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict, cast

from runs.kernel.record.ledger import Receipt, usage_of
from runs.kernel.record.payloads import PAYLOADS, RunError
from runs.kernel.text import Json
from runs.models import Run


class Problem(TypedDict):
    code: str
    message: str


class Refused(TypedDict):
    error: Problem


class Health(TypedDict):
    status: Literal["ok"]


class BundleInfo(TypedDict):
    name: str
    version: str
    description: str
    tags: list[str]
    examples: list[str]
    digest: str
    shipped: bool
    shared: bool


class BundleList(TypedDict):
    bundles: list[BundleInfo]


class InstallInfo(TypedDict):
    bundle: str
    config: Json
    version: str | None  # The digest that it is pinned to. None: it follows the current version.


class InstallList(TypedDict):
    installs: list[InstallInfo]


class TenantInfo(TypedDict):
    id: str
    paused: bool
    gateway: bool
    daily_microusd: int | None
    monthly_microusd: int | None


class TenantDetail(TenantInfo):
    charged_today_microusd: int
    charged_this_month_microusd: int


class TenantList(TypedDict):
    tenants: list[TenantInfo]


class CreatedTenant(TypedDict):
    id: str
    api_key: str


class KeyInfo(TypedDict):
    id: int
    name: str
    prefix: str
    created_at: datetime


class KeyList(TypedDict):
    keys: list[KeyInfo]


class IssuedKey(TypedDict):
    id: int
    api_key: str


class Revoked(TypedDict):
    revoked: bool


class WorkspaceInfo(TypedDict):
    name: str


class WorkspaceList(TypedDict):
    workspaces: list[WorkspaceInfo]


class OpenedSession(TypedDict):
    session_id: str


class AcceptedMessage(TypedDict):
    run_id: str


class AcceptedRun(OpenedSession, AcceptedMessage):
    pass


class Killed(TypedDict):
    killed: bool


def _event_type(kind: str, payload: type) -> Any:
    fields = {"seq": int, "ts": float, "run_id": str, "agent_id": str, "kind": Literal[kind], "payload": payload}
    return TypedDict(f"{payload.__name__}Event", fields)  # type: ignore[operator]


if TYPE_CHECKING:
    EventInfo = Json
else:
    EventInfo = reduce(or_, (_event_type(kind, payload) for kind, payload in PAYLOADS.items()))


class EventList(TypedDict):
    events: list[EventInfo]


class BudgetUse(TypedDict):
    limit: int
    charged: int
    remaining: int
    state: Literal["complete", "incomplete"]


class Budgets(TypedDict):
    """The accounting bound on a run. Each is null while its limit is off."""

    cost: BudgetUse | None
    total_tokens: BudgetUse | None


class Spend(TypedDict):
    """Measured spend only."""

    state: Literal["available", "incomplete", "unpriced"]
    microusd: int | None


class Usage(TypedDict):
    model_calls: int
    prompt_tokens: int
    completion_tokens: int
    # Runs from 0.1 lack these three.
    cache_read_tokens: NotRequired[int]
    cache_write_tokens: NotRequired[int]
    saved_microusd: NotRequired[int | None]
    tokens_estimated: bool
    calls: dict[str, int]
    llm_budget: Budgets
    llm_spend: Spend


class OpenApproval(TypedDict):
    id: str
    tool: str
    args: Json
    diff: str | None


class Decided(TypedDict):
    allowed: bool


class RunInfo(TypedDict):
    run_id: str
    session_id: str
    tenant: str | None
    bundle: str
    bundle_digest: str
    model: str | None
    message: str
    status: str
    approvals: list[OpenApproval]
    continues: str | None
    outcome: str | None
    partial: str | None
    answer: str | None
    result: Any
    error: RunError | None
    read_nothing: bool
    failed_agents: list[str]
    usage: Usage
    limits: dict[str, int | None]
    identity: str
    created_at: datetime
    ended_at: datetime | None


class RunDetail(RunInfo):
    receipts: list[Receipt]


class RunList(TypedDict):
    runs: list[RunInfo]


def usage_so_far(run: Run) -> Usage:
    """While a run is live, a call in flight counts as its whole reservation."""
    return cast(Usage, run.usage or usage_of((receipt.load() for receipt in run.receipts.all()), run.setup.limits, {}))


def _open_approvals(run: Run) -> list[OpenApproval]:
    asked = run.approvals.filter(allow=None) if run.is_live else []
    return [{"id": each.id, "tool": each.tool, "args": each.args, "diff": each.diff} for each in asked]


def run_json(run: Run) -> RunInfo:
    """A run as the API and `planter run --json` give it."""
    return {
        "run_id": run.id,
        "session_id": run.session_id,
        "tenant": run.tenant_id,
        "bundle": run.bundle,
        "bundle_digest": run.setup.version.digest,
        "model": run.model or None,
        "message": run.message,
        "status": run.status,
        "approvals": _open_approvals(run),
        "continues": run.continues,
        "outcome": run.outcome,
        "partial": run.partial,
        "answer": run.answer,
        "result": run.result,
        "error": run.error,
        "read_nothing": bool(run.read_nothing),
        "failed_agents": run.failed_agents or [],
        "usage": usage_so_far(run),
        "limits": run.setup.limits,
        "identity": run.setup.identity,
        "created_at": run.created_at,
        "ended_at": run.ended_at,
    }
