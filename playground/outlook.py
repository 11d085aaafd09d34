"""What a run with the current picks could do, and the most that it could use."""

from dataclasses import dataclass, replace

from runs.kernel.documents.bundle import PARENT
from runs.kernel.documents.manifest import Manifest, Meta
from runs.kernel.terms.resolve import RUN_CLOCKS
from runs.kernel.terms.terms import Terms
from runs.timeline import formats
from runs.timeline.usage import caps_of


@dataclass(frozen=True)
class RunPreview:
    meta: Meta
    tools: dict[str, str | None]  # Name → why it is withheld.
    required: str | None
    most: dict[str, str]
    approvable: dict[str, bool]  # Each tool that the run could call → whether its bundle or the host insists on asking.


def outlook_of(terms: Terms) -> RunPreview:
    manifest, caps = terms.agent.manifest, caps_of(terms.limits, terms.agent.bundle)
    most = {
        "Cost": "free" if terms.is_drill else formats.money(caps.microusd) if caps.microusd else "no cap",
        "Tokens": formats.count(caps.tokens) if caps.tokens else "no run cap",
        "Time": formats.duration(run_clock_ms(terms)),
        "Steps": formats.count(caps.steps),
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
    names = [*_tools_of(each.bundle.manifest) for each in (terms.root, *terms.installs.values())]
    insisted = replace(terms, approve=()).approved_tools
    known = {*terms.effects, "run_python"}
    return {name: name in insisted for name in names if name in known and not terms.why_withheld(name)}
