"""The parent's plan: its schema, and the rules that it must keep. A bad plan is sent back, never trimmed."""

import graphlib
from dataclasses import dataclass

from pydantic import Field

from runs.kernel.documents.bundle import PARENT, PROMPT_FILE, load_bundle
from runs.kernel.documents.parsing import Fault, Name, Section, reject_repeats, validate
from runs.kernel.errors import Refusal
from runs.kernel.terms.terms import INVENTED_ROLE, AgentSpec, Terms
from runs.kernel.text import Json, clean, encode
from runs.kernel.tools import BUILT_IN

MAX_AGENTS = 4


class PlannedAgent(Section):
    id: Name
    bundle: str | None = None
    role: str | None = Field(None, max_length=2000)
    task: str = Field(min_length=1)
    depends_on: list[str] | None = None


class Plan(Section):
    reason: str
    agents: list[PlannedAgent] | None = None
    reply: str | None = None


@dataclass(frozen=True)
class Assignment:
    id: str
    agent: AgentSpec
    task: str
    depends_on: list[str]


def plan_parameters(bundles: list[str], dynamic_roles: bool) -> Json:
    """Written out flat, since small models follow a schema with references badly."""
    step: Json = {
        "id": {"type": "string", "description": "A short name for this agent, such as a"},
        "bundle": {"type": "string", **({"enum": bundles} if bundles else {})},
        "task": {"type": "string", "description": "All that the agent needs to know"},
        "depends_on": {"type": "array", "items": {"type": "string"}, "description": "Ids whose answers it needs"},
    }
    if dynamic_roles:
        step["role"] = {"type": "string", "description": "In place of bundle: a role that you invent"}
    required = ["id", "task"] if dynamic_roles else ["id", "task", "bundle"]
    agent = {"type": "object", "properties": step, "required": required}
    properties = {
        "reason": {"type": "string"},
        "agents": {"type": "array", "items": agent, "maxItems": MAX_AGENTS},
        "reply": {"type": "string", "description": "In place of agents: small talk, or a question back"},
    }
    return {"type": "object", "properties": properties, "required": ["reason"]}


def check_plan(args: Json, terms: Terms) -> tuple[Plan, list[Assignment]]:
    """Raises `Fault`."""
    plan = validate(Plan, args)
    steps = plan.agents or []
    if bool(steps) == bool((plan.reply or "").strip()):
        raise Fault([], "give either agents or a reply")
    if len(steps) > MAX_AGENTS:
        raise Fault(["agents"], f"at most {MAX_AGENTS} are allowed, not {len(steps)}")
    _check_order(steps)
    return plan, [
        Assignment(step.id, _agent_for(step, terms), clean(step.task), list(dict.fromkeys(step.depends_on or [])))
        for step in steps
    ]


def _check_order(steps: list[PlannedAgent]) -> None:
    reject_repeats(["agents"], (step.id for step in steps))
    needs = {step.id: step.depends_on or [] for step in steps}
    if PARENT in needs:
        raise Fault(["agents", PARENT], "this id is your own; choose another")
    for name, dependencies in needs.items():
        if unknown := set(dependencies) - needs.keys():
            raise Fault(["agents", name, "depends_on"], f"no agent has the id {min(unknown):.64}")
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as cycle:
        raise Fault(["agents"], f"they depend on each other in a cycle: {' -> '.join(cycle.args[1])}") from None


def _agent_for(step: PlannedAgent, terms: Terms) -> AgentSpec:
    if step.role and not terms.parent.dynamic_roles:
        raise Fault(["agents", step.id, "role"], "invented roles are off; name an installed bundle")
    if bool(step.role) == bool(step.bundle):
        raise Fault(
            ["agents", step.id], "give a bundle or a role, not both" if terms.parent.dynamic_roles else "give a bundle"
        )
    try:
        return _invent(step.role, terms) if step.role else terms.installed_agent(step.bundle or "")
    except Refusal as refusal:
        raise Fault(["agents", step.id, "bundle"], refusal.message) from None


def _invent(role: str, terms: Terms) -> AgentSpec:
    options = terms.parent
    # The host has granted it no server's tool, not even one that has the name of a built-in one.
    tools = [name for name in BUILT_IN if name not in terms.remote_tools and (terms.has_base or name != "read_diff")]
    manifest = {
        "runtime": {"tools": tools, "max_steps": options.role_max_steps},
        "budget": {"tokens": options.role_tokens, "wall_seconds": options.role_wall_seconds},
    }
    prompt = f"Your role: {role}\n\nDo the task that you are given, using your tools, and answer briefly."
    bundle = load_bundle({"ptc.json": encode(manifest).decode(), PROMPT_FILE: prompt}, INVENTED_ROLE)
    return AgentSpec(bundle, bundle.prompt, terms.agent.model)
