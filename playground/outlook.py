"""What a run with the current picks could do, and the most that it could use."""

from dataclasses import dataclass, replace

from runs.kernel.documents.bundle import PARENT
from runs.kernel.documents.manifest import Manifest, Meta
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
    approvable: dict[str, bool]  # Each tool that the run could call → whether its bundle or the host insists on asking.


def outlook_of(terms: Terms) -> RunPreview:
    manifest, limits = terms.agent.manifest, terms.limits
    delegates = terms.root.bundle.name == PARENT or manifest.workflow is not None
    token_caps = [cap for cap in (limits[TOKENS], None if delegates else manifest.budget.tokens) if cap]
    calls = limits["workflow_capability_calls_per_name"] or 0
    most = {
        "Cost": "free" if terms.is_drill else formats.money(limits[COST]) if limits[COST] else "no cap",
        "Tokens": formats.count(min(token_caps)) if token_caps else "no run cap",
        "Time": formats.duration(run_clock_ms(terms)),
        "Steps": formats.count(calls if delegates else min(calls, manifest.runtime.max_steps)),
    }
    is_parent = terms.root.bundle.name == PARENT
    names = ["plan"] if is_parent else _tools_of(manifest)
    required = "plan" if is_parent else manifest.runtime.require_tool
    tools = {name: terms.why_withheld(name) for name in names}
    return RunPreview(manifest.meta, tools, required, most, _approvable(terms))


def run_clock_ms(terms: Terms) -> int:
    return min(terms.limits[clock] or 0 for clock in RUN_CLOCKS)


def _tools_of(manifest: Manifest) -> list[str]:
    return list(dict.fromkeys([*manifest.tool_names, *manifest.runtime.offered]))


def _approvable(terms: Terms) -> dict[str, bool]:
    names = [name for each in (terms.root, *terms.installs.values()) for name in _tools_of(each.bundle.manifest)]
    insisted = replace(terms, approve=()).approved_tools
    known = {*terms.effects, "run_python"}
    return {name: name in insisted for name in names if name in known and not terms.why_withheld(name)}
