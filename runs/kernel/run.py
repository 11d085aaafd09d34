"""One run, from `run_started` to `run_stopped`. Whatever happens inside, it ends exactly once."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from runs.kernel.agents.agent import Agent
from runs.kernel.agents.parent import Parent
from runs.kernel.documents.bundle import PARENT
from runs.kernel.errors import Refusal, Stop
from runs.kernel.gate.approvals import Approvals
from runs.kernel.gate.gate import Gate
from runs.kernel.gate.models import open_model
from runs.kernel.gate.state import Clock, RunState
from runs.kernel.gateway.visit import Answer
from runs.kernel.record.ending import Ending
from runs.kernel.record.past import Past, Pause
from runs.kernel.record.recorder import Recorder
from runs.kernel.record.transcript import Branch
from runs.kernel.terms.terms import RunSpec
from runs.kernel.text import Json
from runs.kernel.toolbox import Toolbox
from runs.kernel.workflow import run_workflow
from runs.kernel.workspace import open_workspace

logger = logging.getLogger(__name__)
Program = Callable[[Gate, Branch], Awaitable[Any]]


class RunTask:
    def __init__(self, spec: RunSpec, recorder: Recorder, program: Program | None = None) -> None:
        """`program` runs in place of the bundle's agent or workflow, and returns the result. The REPL is one."""
        self._spec, self._terms, self._recorder = spec, spec.terms, recorder
        self._program = program or (run_workflow if spec.terms.agent.manifest.workflow else None)
        self._agent: Agent | None = None
        self._has_begun = False
        self._stopped_early: Stop | None = None

    def stop(self, stop: Stop) -> bool:
        """End the run at once, even one that has not begun. False if its work was done already, or has paused."""
        if not self._has_begun:
            self._stopped_early = self._stopped_early or stop
        elif self._state.paused or (self._state.task and self._state.task.done()):
            return False
        else:
            self._state.halt(stop)
        return True

    async def execute(self, past: Past) -> Ending | Pause:
        """Nothing is awaited after the last event, so the caller can store the ending in the same commit."""
        self._past, self._state = past, RunState(self._spec, self._recorder, past)
        self._gate = Gate(self._state, self._terms.root.bundle.name, self._state.meters)
        self._has_begun, self._state.halted_by = True, self._stopped_early
        self._gate.record_once("run_started", started_payload(self._spec))
        for decision in self._past.decisions:
            self._state.shared(Approvals).take(decision)
        work = self._state.task = asyncio.create_task(self._work())
        await asyncio.wait([work])
        stop = self._state.halted_by or self._failure_of(work)
        if not work.cancelled():
            work.exception()  # Seen, even when a halt came first.
        try:
            await self._state.cleanup.aclose()
        except Exception:
            logger.exception("Run %s could not clean up", self._spec.run_id)
        return self._state.paused or self._end(stop, None if stop else work.result())

    async def _work(self) -> Any:
        gate, terms, branch = self._gate, self._terms, Branch(self._state.transcript)
        gate.ensure_running()
        with self._run_clock("run_duration_ms"):
            await self._preflight()
            with self._run_clock("workflow_timeout_ms"):
                if self._program:
                    return await self._program(gate, branch)
                kind = Parent if terms.root.bundle.name == PARENT else Agent
                self._agent = kind(gate, branch, terms.agent, self._past.history)
                return await self._agent.answer(self._spec.text)

    async def _preflight(self) -> None:
        if not self._program:
            await open_model(self._gate, self._terms.agent.model)
        if self._spec.workspace:
            self._state.workspace = await open_workspace(self._spec.workspace, writable=self._terms.may_write_files)
        await Toolbox.open(self._gate, self._terms.agent.manifest.tool_names)

    @contextmanager
    def _run_clock(self, name: str) -> Iterator[None]:
        state = self._state
        clock = Clock(self._gate.limit(name) / 1000, state.before.clocks.get(name, 0), time.monotonic())

        def expire() -> None:
            if self._terms.effective[name].source == "wall_seconds":
                state.halt(replace(Stop.out_of_time(clock.seconds), bundle=self._terms.root.bundle.name))
            else:
                self._gate.breach(name)

        state.clocks[name] = clock
        timer = asyncio.get_running_loop().call_later(clock.left, expire)
        try:
            yield
        finally:
            timer.cancel()
            state.meters.note(name, round(clock.used() * 1000))

    def _failure_of(self, work: asyncio.Task[Any]) -> Stop | None:
        error = asyncio.CancelledError() if work.cancelled() else work.exception()
        if error is None or isinstance(error, Stop):
            return error
        if isinstance(error, Refusal):
            return Stop("error", error.code, error.message, bundle=error.bundle, key=error.key)
        logger.error("Run %s failed", self._spec.run_id, exc_info=error)
        message = f"Planter itself failed ({type(error).__name__})."
        return Stop("error", "run/internal_error", message, "The server's log has the details.")

    def _end(self, stop: Stop | None, value: Any) -> Ending:
        state, agent_id = self._state, self._gate.agent_id
        ending = Ending(peaks=state.meters.peaks, withheld=state.withheld, trips=state.trips)
        if isinstance(self._agent, Parent):
            ending.read_nothing, ending.failed_agents = self._agent.read_nothing, self._agent.failed_agents
        if stop is None:
            self._deliver(ending, value)
        else:
            if stop.reason and stop is state.halted_by and not state.kill_recorded:
                self._gate.record("killed", stop.kill_payload())
            ending.fail(state.trace, agent_id, stop)
        ending.close(state.trace, agent_id, state.ledger.receipts.values(), self._terms.limits, state.calls)
        return ending

    def _deliver(self, ending: Ending, value: Any) -> None:
        ending.partial = self._state.partial
        if self._agent or isinstance(value, Answer):
            ending.answer = self._terms.keyring.scrub(str(value))
            payload: Json = {"text": ending.answer, "read_nothing": ending.read_nothing}
            if self._agent and self._agent.result is not None:
                payload["result"] = ending.result = self._state.trace.scrubbed(self._agent.result)
        else:
            ending.result = self._state.trace.scrubbed(value)
            payload = {"result": ending.result}
        self._state.trace.record(self._gate.agent_id, "assistant_message", payload | {"partial": ending.partial})


def started_payload(spec: RunSpec) -> Json:
    terms = spec.terms
    return {
        "message": spec.text,
        "input": spec.input,
        "bundle": terms.root.bundle.name,
        "model": terms.agent.model,
        "drill": terms.is_drill,
        "read_only": terms.read_only,
        "private": terms.is_private,
        "continues": spec.continues,
    }
