"""What a workflow can await. A failed call raises in the workflow; the run's own ending never does."""

import inspect
from collections import deque
from dataclasses import asdict
from functools import partial
from typing import Any

from runs.kernel.agents.agent import Agent
from runs.kernel.documents.json_schema import check_schema
from runs.kernel.documents.parsing import Fault
from runs.kernel.errors import Refusal, Stop
from runs.kernel.gate.gate import Gate
from runs.kernel.interpreter.errors import ProgramError
from runs.kernel.interpreter.execution import Call, Raise
from runs.kernel.interpreter.pending import Later
from runs.kernel.interpreter.values import copy_out
from runs.kernel.missions import Mission, open_mission
from runs.kernel.missions.functions import ToolFunctions
from runs.kernel.missions.mission import DEFAULT
from runs.kernel.record.transcript import Branch
from runs.kernel.text import Json, byte_size, clean, cut, suggestion
from runs.kernel.toolbox import Toolbox
from runs.kernel.workflow.llm import ask
from runs.kernel.workflow.parallel import FAIL, FORK, JOIN, Parallel
from runs.kernel.workflow.replay import Replay

BUILT_IN = ("llm", "agent", "evaluate", "check_source")
_PARALLEL = (FORK, FAIL, JOIN)
_ARGUMENTS = "capability_argument_bytes"


class Capabilities:
    def __init__(self, gate: Gate, branch: Branch, toolbox: Toolbox) -> None:
        self._gate, self._branch, self._manifest = gate, branch, gate.run.terms.agent.manifest
        self.replay = Replay(gate, branch)
        self._tools = ToolFunctions(gate, toolbox, "workflow")
        self._missions: dict[str, Mission] = {}
        self._failures: deque[Stop] = deque(maxlen=64)
        self.parallel = Parallel(gate)
        self.names = [*toolbox.tools, *BUILT_IN, *_PARALLEL]

    async def answer(self, call: Call) -> Later | None:
        if call.name in _PARALLEL:
            return self.parallel.answer(call)
        if call.name not in BUILT_IN:
            self._tools.ensure_known(call.name)
        branch = self._branch.child(call.name, await self._asked(call))
        self.replay.asked_for(branch)
        return Later(self._perform(branch, call), order=branch.order)

    def cause_of(self, error: str) -> Stop | None:
        """The failed call behind an error that the workflow ended with."""
        return next((stop for stop in reversed(self._failures) if cut(stop.message, 200) in error), None)

    async def llm(self, branch: Branch, /, prompt: str, model: str | None = None, schema: Json | None = None) -> Any:
        if schema is not None:
            schema, size = await copy_out(schema, self._gate.limit(_ARGUMENTS), as_json=True)
            self._gate.check(_ARGUMENTS, size)
            try:
                check_schema(schema)
            except Fault as fault:
                raise Raise(ValueError(f"llm(): schema: {fault}")) from None
        return await ask(self._gate, branch, self._for_a_model(prompt), model and cut(model, 100), schema)

    async def agent(self, branch: Branch, /, bundle: str, task: str, max_turns: int | None = None) -> Any:
        if max_turns is not None and max_turns < 1:
            raise Raise(ValueError("agent(): max_turns must be at least 1"))
        try:
            spec = self._gate.run.terms.installed_agent(cut(bundle, 100))
        except Refusal as refusal:
            raise Stop("error", refusal.code, refusal.message) from None
        gate = self._gate.for_agent(self._gate.run.name_agent(spec.bundle.name, branch.path), spec)
        agent = Agent(gate, branch, spec, max_steps=max_turns)
        answer = await agent.answer(self._for_a_model(task))
        return answer if spec.output_schema is None else agent.result

    async def evaluate(self, branch: Branch, /, source: str, mission: str = DEFAULT) -> Json:
        outcome = await (await self._mission(mission)).evaluate(branch, source)
        if outcome.ok:
            return {"ok": True, "value": outcome.value}
        return {"ok": False, "error": outcome.error, "limit": outcome.limit}

    async def check_source(self, branch: Branch, /, source: str, mission: str = DEFAULT) -> list[str]:
        return await (await self._mission(mission)).check(source, is_new=branch.ended is None)

    async def _asked(self, call: Call) -> object:
        """What names the call's branch. One whose arguments cannot be copied fails, whatever they are."""
        try:
            return (await copy_out([call.args, call.kwargs], 2 * self._gate.limit(_ARGUMENTS), as_json=True)).value
        except ProgramError:
            return None

    async def _perform(self, branch: Branch, call: Call) -> Any:
        if branch.ended is None:
            await self.replay.until_it_is_over()
        try:
            value = await self._dispatch(branch, call)
        except Raise:
            branch.end()
            raise
        except Stop as stop:
            self._gate.ensure_running()
            branch.end(unfinished=True, stop=asdict(stop))
            self._failures.append(stop)
            raise Raise(RuntimeError(stop.message)) from None
        branch.end()
        return value

    async def _dispatch(self, branch: Branch, call: Call) -> Any:
        if branch.ended and (failure := branch.ended.data.get("stop")):
            raise Stop(**failure)
        try:
            with self.parallel.in_flight():
                if call.name not in BUILT_IN:
                    return await self._tools.call(branch, call)
                function = partial(getattr(self, call.name), branch)
                return await function(**_checked_arguments(inspect.signature(function), call))
        except ProgramError as error:
            raise Raise(RuntimeError(str(error))) from None

    async def _mission(self, name: str) -> Mission:
        if name not in self._missions:
            if name not in (known := [DEFAULT, *self._manifest.missions]):
                raise Raise(RuntimeError(f"The manifest has no mission {cut(name, 100)}{suggestion(name, known)}."))
            self._missions.setdefault(name, await open_mission(self._gate, self._manifest, name))
        return self._missions[name]

    def _for_a_model(self, text: str) -> str:
        self._gate.check(_ARGUMENTS, byte_size(text))
        return clean(text)


def _checked_arguments(signature: inspect.Signature, call: Call) -> Json:
    try:
        arguments = signature.bind(*call.args, **call.kwargs).arguments
    except TypeError as error:
        raise Raise(TypeError(f"{call.name}(): {error}")) from None
    for name, value in arguments.items():
        kind = signature.parameters[name].annotation
        if not isinstance(value, dict | None if name == "schema" else kind):
            raise Raise(TypeError(f"{call.name}(): {name} cannot be of type {type(value).__name__}"))
    return arguments
