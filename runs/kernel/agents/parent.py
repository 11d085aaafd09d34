"""The parent: an agent whose one tool is `plan`. It relays or merges what the planned agents answer."""

from collections.abc import Iterable
from dataclasses import replace

from runs.kernel.agents.agent import Agent, answer_of
from runs.kernel.agents.crew import Crew
from runs.kernel.agents.guardrails import RequiredTool
from runs.kernel.agents.plan import Assignment, Plan, check_plan, plan_parameters
from runs.kernel.agents.wrap_up import last_line
from runs.kernel.documents.parsing import Fault
from runs.kernel.errors import Refusal, Stop
from runs.kernel.gate.gate import Gate
from runs.kernel.gate.tool_call import ToolUse
from runs.kernel.messages import Message, ToolCall, ToolSchema
from runs.kernel.record.transcript import Branch, Entry
from runs.kernel.terms.terms import AgentSpec, Terms
from runs.kernel.text import clean
from runs.kernel.toolbox import arguments_of

PLAN = "plan"
MERGE_PROMPT = (
    "Several agents each did part of the work on the user's request. Merge their answers into one reply to the "
    "user. Keep their findings, file names and line numbers, point out where they disagree, and add no claims."
)


class Parent(Agent):
    def __init__(self, gate: Gate, branch: Branch, spec: AgentSpec, history: Iterable[Entry]) -> None:
        super().__init__(gate, branch, spec, history)
        self.required = RequiredTool(gate, branch, PLAN)
        self.read_nothing = False
        self.failed_agents: list[str] = []
        self._plan: tuple[Plan, list[Assignment]] | None = None

    async def _equip(self) -> str:
        terms = self.gate.run.terms
        agents = usable_agents(terms)
        parameters = plan_parameters(list(agents), terms.parent.dynamic_roles)
        self.offered = [ToolSchema(PLAN, "Hand the request to agents, or reply to small talk.", parameters)]
        listing = "\n".join(f"- {name}: {description}" for name, description in agents.items()) or "(none)"
        return f"{self.spec.prompt.strip()}\n\nThe agents that you can plan with:\n{listing}"

    async def _use(self, call: ToolCall, *, was_cut: bool) -> bool:
        use = ToolUse(self.gate, self.branch, call.name, arguments_of(call))
        recorded = self.branch.peek()
        try:
            if call.name != PLAN or self._plan or (recorded and not recorded.data["ok"]):
                raise Fault([], "your only tool is plan, to be called once")
            if not isinstance(use.args, dict):
                raise Fault([], self._cut_off(call) if was_cut else "the arguments must be one complete JSON object")
            self._plan = check_plan(use.args, self.gate.run.terms)
        except Fault as fault:
            if use.refuse(f"The plan was refused: {fault}. Call plan again.").ok:
                raise Stop("error", "run/plan_unavailable", f"Its plan can no longer be run: {fault}") from None
        else:
            use.accept("The plan was accepted.")
        return True

    async def _conclude(self) -> str | None:
        if self._plan is None:
            return None
        plan, assignments = self._plan
        if any(each.agent.manifest.is_private for each in assignments):
            self.gate.run.make_private()
        agents = [
            step.model_dump(exclude_none=True) | {"depends_on": step.depends_on or []} for step in plan.agents or []
        ]
        self.gate.record_once(PLAN, {"reason": plan.reason, "agents": agents, "private": self.gate.run.trace.private})
        self.read_nothing = not assignments
        answer = await self._delegate(assignments) if assignments else clean(plan.reply or "")
        self.conclude_with(answer)
        return answer

    async def _delegate(self, assignments: list[Assignment]) -> str:
        crew = Crew(self.gate, self.branch, assignments)
        try:
            await crew.work()
        finally:
            self.failed_agents = [each.id for each in assignments if each.id not in crew.answers]
        if not crew.answers:
            # Without its `reason`, since that agent has recorded its own kill.
            raise replace(next(iter(crew.failures.values())), reason=None)
        answers = {each.id: crew.answers[each.id] for each in assignments if each.id in crew.answers}
        reply = next(iter(answers.values()))
        if len(answers) > 1:
            reply = await self._merge(answers)
            reply += last_line(partial) if (partial := self.gate.run.partial) else ""
        if not self.failed_agents:
            return reply
        outcomes = {name: stop.stopped for name, stop in crew.failures.items()}
        failed = ", ".join(f"{name} ({outcomes.get(name, 'skipped')})" for name in self.failed_agents)
        return f"{reply}\n\nThese agents gave no answer: {failed}."

    async def _merge(self, answers: dict[str, str]) -> str:
        parts = [f"The request:\n{self.gate.run.spec.text}"]
        parts += [f"Answer from agent {name}:\n{answer}" for name, answer in answers.items()]
        messages = [Message("system", MERGE_PROMPT), Message("user", "\n\n".join(parts))]
        reply = await self.steps.aside(self.branch.child("merge", parts), messages)
        if not reply.text.strip():
            hint = "The model may be too weak. Check it with `planter models doctor`."
            raise Stop("error", "model/empty_reply", "The model merged the agents' answers into no text.", hint)
        return answer_of(reply)


def usable_agents(terms: Terms) -> dict[str, str]:
    """Name → description, of the installed agents that could start in this run."""
    usable = {}
    for name in terms.installs:
        try:
            usable[name] = terms.installed_agent(name).manifest.meta.description
        except Refusal:
            continue
    return usable
