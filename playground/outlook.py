"""What a run with the current picks could do, and the most that it could use."""

from dataclasses import dataclass

from runs.kernel.documents.bundle import PARENT
from runs.kernel.documents.manifest import Meta
from runs.kernel.record.ledger import COST, TOKENS
from runs.kernel.terms.resolve import RUN_CLOCKS
from runs.kernel.terms.terms import Terms
from runs.timeline import formats


@dataclass(frozen=True)
class RunPreview:
    meta: Meta
    tools: dict[str, str | None]  # Name → why it is withheld.
    required: str | None
    most: dict[str, str]


def outlook_of(terms: Terms) -> RunPreview:
    manifest, limits = terms.agent.manifest, terms.limits
    delegates = terms.root.bundle.name == PARENT or manifest.workflow is not None
    token_caps = [cap for cap in (limits[TOKENS], None if delegates else manifest.budget.tokens) if cap]
    calls = limits["workflow_capability_calls_per_name"] or 0
    most = {
        "Cost": "free" if terms.is_drill else formats.money(limits[COST]) if limits[COST] else "no cap",
        "Tokens": formats.count(min(token_caps)) if token_caps else "no run cap",
        "Time": formats.duration(min(limits[clock] or 0 for clock in RUN_CLOCKS)),
        "Steps": formats.count(calls if delegates else min(calls, manifest.runtime.max_steps)),
    }
    is_parent = terms.root.bundle.name == PARENT
    names = ["plan"] if is_parent else manifest.tool_names + ["run_python"] * manifest.runtime.code
    required = "plan" if is_parent else manifest.runtime.require_tool
    return RunPreview(manifest.meta, {name: terms.why_withheld(name) for name in names}, required, most)
