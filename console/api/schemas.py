"""A run as the API and `planter run --json` give it."""

from runs.kernel.record.ledger import usage_of
from runs.kernel.text import Json
from runs.models import Run


def usage_so_far(run: Run) -> Json:
    """While a run is live, a call in flight counts as its whole reservation."""
    stored: Json | None = run.usage
    return stored or usage_of((receipt.load() for receipt in run.receipts.all()), run.setup.limits, {})


def run_json(run: Run) -> Json:
    return {
        "run_id": run.id,
        "session_id": run.session_id,
        "tenant": run.tenant_id,
        "bundle": run.bundle,
        "model": run.model or None,
        "message": run.message,
        "status": run.status,
        "outcome": run.outcome,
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
