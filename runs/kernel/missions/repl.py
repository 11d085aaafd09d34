"""A REPL session. It is one run, whose program waits while inputs are evaluated in the mission `default`."""

import asyncio

from runs.kernel.errors import Stop
from runs.kernel.gate.gate import Gate
from runs.kernel.interpreter.execution import Printed
from runs.kernel.interpreter.values import copy_out
from runs.kernel.missions.mission import Mission, open_mission
from runs.kernel.record.transcript import Branch
from runs.kernel.text import Json, byte_size, clean

CLOSED = "The session was closed."
_RESULT = "terminal_result_bytes"


class Repl:
    """Give `serve` to `RunTask` as its program, and call the rest on the same event loop."""

    def __init__(self) -> None:
        self._serving: tuple[Gate, Mission] | None = None
        self._ready, self._closed = asyncio.Event(), asyncio.Event()
        self._turn = asyncio.Lock()
        self._inputs: set[asyncio.Task[Json]] = set()
        self._output: Printed | None = None
        self._reason = CLOSED
        self._limit: str | None = None

    async def serve(self, gate: Gate, branch: Branch) -> None:
        agent = gate.run.terms.agent
        try:
            gate.check("entry_source_bytes", byte_size(agent.bundle.entry_source))
            gate.approve = frozenset()  # Each call is typed by the very person who would be asked.
            self._branch = branch
            self._serving = gate, await open_mission(gate, agent.manifest)
            self._ready.set()
            await self._closed.wait()
        finally:
            self._end(gate)
            await asyncio.gather(*self._inputs, return_exceptions=True)

    async def evaluate(self, source: str) -> Json:
        """`ok`, `value` (a repr, or None), `printed`, `error`, `limit` and `ended`. Cancelling ends only this input.

        Once the run has ended, `ended` is true and `error` is the reason.
        """
        await self._ready.wait()
        if self._serving and not self._closed.is_set():
            work = asyncio.create_task(self._evaluate(*self._serving, source))
            self._inputs.add(work)
            work.add_done_callback(self._inputs.discard)
            try:
                return await work
            except Stop:
                self._end(self._serving[0])
            except asyncio.CancelledError:
                if (caller := asyncio.current_task()) and caller.cancelling():
                    raise
        return {"ok": False, "value": None, "printed": "", "error": self._reason, "limit": self._limit, "ended": True}

    @property
    def printed(self) -> str:
        """What the latest input has printed so far."""
        if self._serving is None or self._output is None:
            return ""
        return self._serving[0].run.terms.keyring.scrub(clean(self._output.text))

    async def ended(self) -> str:
        """Wait for the session's end, and return the reason."""
        await self._closed.wait()
        return self._reason

    def close(self, reason: str = CLOSED, limit: str | None = None) -> None:
        """End the run as ok. The first reason stands.

        Call it also once the run has ended, with its error: a run that fails in preflight never reaches `serve`.
        """
        if not self._closed.is_set():
            self._reason, self._limit = reason, limit
            self._closed.set()
            self._ready.set()
            for work in self._inputs:
                work.cancel()

    def _end(self, gate: Gate) -> None:
        if stop := gate.run.halted_by:
            self.close(stop.message, stop.limit)
        self.close()

    async def _evaluate(self, gate: Gate, mission: Mission, source: str) -> Json:
        async with self._turn:  # An input waits for the one before it, however long that may take.
            self._output = mission.watched_output()
            outcome = await mission.evaluate(self._branch, source, printed=self._output)
        if outcome.value is not None:
            gate.check(_RESULT, (await copy_out(outcome.value, gate.limit(_RESULT), as_json=True)).size)
        scrub = gate.run.terms.keyring.scrub
        return {
            "ok": outcome.ok,
            "value": None if outcome.value is None else scrub(clean(repr(outcome.value))),
            "printed": scrub(outcome.printed),
            "error": outcome.error and scrub(outcome.error),
            "limit": outcome.limit,
            "ended": False,
        }
