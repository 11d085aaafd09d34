"""Runs a plan's agents in dependency order, a few at a time. Each one ends up with exactly one outcome."""

import asyncio

from runs.kernel.agents.agent import Agent
from runs.kernel.agents.plan import Assignment
from runs.kernel.errors import Stop
from runs.kernel.gate.gate import Gate
from runs.kernel.record.transcript import Branch


class Crew:
    def __init__(self, gate: Gate, branch: Branch, assignments: list[Assignment]) -> None:
        self.answers: dict[str, str] = {}
        self.failures: dict[str, Stop] = {}  # In the order in which they happened.
        self._gate, self._branch = gate, branch
        self._waiting = {assignment.id: assignment for assignment in assignments}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._places = asyncio.Semaphore(gate.run.terms.parent.max_concurrency)

    async def work(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                self._tasks = {name: group.create_task(self._turn_of(each)) for name, each in self._waiting.items()}
        finally:
            for assignment in list(self._waiting.values()):
                self._skip(assignment, "The run was stopped before its turn.")
        self._gate.ensure_running()

    async def _turn_of(self, assignment: Assignment) -> None:
        if assignment.depends_on:
            await asyncio.wait([self._tasks[name] for name in assignment.depends_on])
        if missing := [name for name in assignment.depends_on if name not in self.answers]:
            self._skip(assignment, f"It needed an answer from {', '.join(missing)}, and got none.")
            return
        async with self._places:
            if self._gate.run.halted_by is None:
                await self._run(self._waiting.pop(assignment.id))

    async def _run(self, assignment: Assignment) -> None:
        earlier = [f"Answer from agent {name}:\n{self.answers[name]}" for name in assignment.depends_on]
        task = "\n\n".join([*earlier, f"Your task:\n{assignment.task}"]) if earlier else assignment.task
        gate = self._gate.for_agent(assignment.id, assignment.agent)
        agent = Agent(gate, self._branch.child(assignment.id, task), assignment.agent)
        try:
            self.answers[assignment.id] = await agent.answer(task)
        except Stop as stop:
            self.failures[assignment.id] = stop

    def _skip(self, assignment: Assignment, why: str) -> None:
        del self._waiting[assignment.id]
        skipped = {"outcome": "skipped", "bundle": assignment.agent.bundle.name, "message": why}
        self._gate.for_agent(assignment.id, assignment.agent).record_once("agent_finished", skipped)
