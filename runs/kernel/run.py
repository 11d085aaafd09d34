"""One run, from `run_started` to `run_stopped`. Whatever happens inside, it ends exactly once."""

import asyncio
import json
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from runs.kernel.agents.agent import Agent
from runs.kernel.agents.parent import Parent
from runs.kernel.documents.bundle import PARENT
from runs.kernel.errors import Refusal, Stop
from runs.kernel.gate.gate import Gate
from runs.kernel.gate.model_call import open_model
from runs.kernel.gate.state import RunState
from runs.kernel.record.ending import Ending
from runs.kernel.record.ledger import charged_microusd, usage_of
from runs.kernel.record.recorder import Recorder
from runs.kernel.terms.terms import RunSpec
from runs.kernel.text import Json, encode
from runs.kernel.toolbox import Toolbox
from runs.kernel.workflow import run_workflow
from runs.kernel.workspace import open_workspace

logger = logging.getLogger(__name__)
Program = Callable[[Gate], Awaitable[Any]]


class RunTask:
    def __init__(self, spec: RunSpec, recorder: Recorder, program: Program | None = None) -> None:
        """`program` runs in place of the bundle's agent or workflow, and returns the result. The REPL is one."""
        self._spec, self._terms = spec, spec.terms
        self._state = RunState(spec, recorder)
        self._gate = Gate(self._state, spec.terms.root.bundle.name, self._state.meters)
        self._program = program or (run_workflow if spec.terms.agent.manifest.workflow else None)
        self._agent: Agent | None = None

    def stop(self, stop: Stop) -> bool:
        """End the run at once, even one that has not begun. False if its work was done already."""
        if self._state.task and self._state.task.done():
            return False
        self._state.halt(stop)
        return True

    async def execute(self) -> Ending:
        """Nothing is awaited after the last event, so the caller can store the ending in the same commit."""
        self._gate.record("run_started", started_payload(self._spec))
        work = self._state.task = asyncio.create_task(self._work())
        await asyncio.wait([work])
        stop = self._state.halted_by or self._failure_of(work)
        if not work.cancelled():
            work.exception()  # Seen, even when a halt came first.
        try:
            await self._state.cleanup.aclose()
        except Exception:
            logger.exception("Run %s could not clean up", self._spec.run_id)
        return self._end(stop, None if stop else work.result())

    async def _work(self) -> Any:
        gate, terms = self._gate, self._terms
        gate.ensure_running()
        with self._run_clock("run_duration_ms"):
            await self._preflight()
            with self._run_clock("workflow_timeout_ms"):
                if self._program:
                    return await self._program(gate)
                kind = Parent if terms.root.bundle.name == PARENT else Agent
                self._agent = kind(gate, terms.agent, self._spec.history)
                return await self._agent.answer(self._spec.text)

    async def _preflight(self) -> None:
        if not self._program:
            await open_model(self._gate, self._terms.agent.model)
        if self._spec.workspace:
            self._state.workspace = await open_workspace(self._spec.workspace, writable=self._terms.may_write_files)
        await Toolbox.open(self._gate, self._terms.agent.manifest.tool_names)

    @contextmanager
    def _run_clock(self, name: str) -> Iterator[None]:
        seconds, started = self._gate.limit(name) / 1000, time.monotonic()

        def expire() -> None:
            if self._terms.effective[name].source == "wall_seconds":
                self._state.halt(Stop.out_of_time(seconds))
            else:
                self._gate.breach(name)

        timer = asyncio.get_running_loop().call_later(seconds, expire)
        self._state.deadlines[name] = asyncio.get_running_loop().time() + seconds
        try:
            yield
        finally:
            timer.cancel()
            self._state.meters.note(name, round((time.monotonic() - started) * 1000))

    def _failure_of(self, work: asyncio.Task[Any]) -> Stop | None:
        error = asyncio.CancelledError() if work.cancelled() else work.exception()
        if error is None or isinstance(error, Stop):
            return error
        if isinstance(error, Refusal):
            return Stop("error", error.code, error.message)
        logger.error("Run %s failed", self._spec.run_id, exc_info=error)
        message = f"Planter itself failed ({type(error).__name__})."
        return Stop("error", "run/internal_error", message, "The server's log has the details.")

    def _end(self, stop: Stop | None, value: Any) -> Ending:
        state = self._state
        ending = Ending(peaks=state.meters.peaks, conversation=self._agent.conversation if self._agent else None)
        if isinstance(self._agent, Parent):
            ending.read_nothing, ending.failed_agents = self._agent.read_nothing, self._agent.failed_agents
        if stop is None:
            self._deliver(ending, value)
        else:
            if stop.reason and stop is state.halted_by and not state.kill_recorded:
                self._gate.record("killed", stop.kill_payload())
            ending.outcome, ending.error = stop.stopped, self._scrubbed(stop.payload())
            state.trace.record(self._gate.agent_id, "run_error", stop.payload())
        ending.usage = usage_of(state.ledger.receipts.values(), self._terms.limits, state.calls)
        ending.charged_microusd, ending.withheld = charged_microusd(state.ledger.receipts.values()), state.withheld
        state.trace.close(self._gate.agent_id, {"outcome": ending.outcome, "usage": ending.usage})
        return ending

    def _deliver(self, ending: Ending, value: Any) -> None:
        if self._agent:
            ending.answer = self._terms.keyring.scrub(value)
            payload: Json = {"text": ending.answer, "read_nothing": ending.read_nothing}
        else:
            ending.result = self._scrubbed(value)
            payload = {"result": ending.result}
        self._state.trace.record(self._gate.agent_id, "assistant_message", payload)

    def _scrubbed(self, value: Any) -> Any:
        return json.loads(self._terms.keyring.scrub_json(encode(value).decode()))


def started_payload(spec: RunSpec) -> Json:
    terms = spec.terms
    return {
        "message": spec.text,
        "input": spec.input,
        "bundle": terms.root.bundle.name,
        "model": terms.agent.model,
        "drill": terms.is_drill,
        "read_only": terms.read_only,
        "private": terms.agent.manifest.events.policy == "private",
    }
