"""A mission: tools, data, and what its evaluations have kept.

Between evaluations it holds no worker, only a dump of its definitions. Each evaluation starts from that dump, and
replaces it only by succeeding, so a failure leaves nothing behind.
"""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from runs.kernel.documents.manifest import Manifest
from runs.kernel.errors import CallFailed
from runs.kernel.gate.gate import Gate
from runs.kernel.gate.state import RunState
from runs.kernel.interpreter.checker import find_problems
from runs.kernel.interpreter.errors import Exhausted, ProgramError
from runs.kernel.interpreter.execution import Call, Host, Interpreter, Printed, Raise, Saved, open_session
from runs.kernel.interpreter.source_map import Source
from runs.kernel.interpreter.values import Copy, copy_out
from runs.kernel.interpreter.workers import EVALUATIONS
from runs.kernel.missions.bounds import KEPT, SandboxLimits
from runs.kernel.missions.functions import ToolFunctions, is_name, signature
from runs.kernel.record.transcript import Branch, Entry
from runs.kernel.text import byte_size, clean, cut
from runs.kernel.toolbox import Toolbox

DEFAULT = "default"
SHOWN_BYTES = 4000  # Of a value, and of what was printed, in an event.
_HISTORY_NAMES = ("_1", "_2", "_3")
_NAMES_HISTORY = re.compile(r"\b_[123]\b")
_SOURCE, _HISTORY, _TIMEOUT = "subordinate_source_bytes", "evaluation_history_bytes", "evaluation_timeout_ms"


@dataclass
class Evaluation:
    value: Any = None
    error: str | None = None
    limit: str | None = None
    printed: str = ""

    @property
    def ok(self) -> bool:
        return self.error is None


class _Turns:
    """A run makes one evaluation, and one check, at a time. A lock serves its waiters in order."""

    def __init__(self, _run: RunState) -> None:
        self.evaluation, self.check = asyncio.Lock(), asyncio.Lock()


async def open_mission(gate: Gate, manifest: Manifest, name: str = DEFAULT) -> Mission:
    tools = manifest.runtime.tools if name == DEFAULT else manifest.missions[name].tools
    return Mission(gate, manifest, name, await Toolbox.open(gate, tools))


class Mission:
    def __init__(self, gate: Gate, manifest: Manifest, name: str, toolbox: Toolbox) -> None:
        self._gate, self._name, self._toolbox = gate, name, toolbox
        self.data = manifest.missions[name].data if name in manifest.missions else None
        self._limits = SandboxLimits(gate, "evaluation")
        self._saved: Saved | None = None
        self._empty_bytes = 0  # Of a dump with no definitions.
        self._history: list[Copy] = []  # Newest first. Kept out of the dump, since it has a limit of its own.
        self._reads_history = False
        self._programs = 0

    def watched_output(self) -> Printed:
        """For `evaluate` to print to, so that it can be read meanwhile."""
        printed = self._limits.printed()
        printed.is_watched = True
        return printed

    async def evaluate(
        self, caller: Branch, source: str, number: int | None = None, printed: Printed | None = None
    ) -> Evaluation:
        """A failure is returned, and only `Stop` is raised. Events refer to the evaluation by `number`."""
        gate, branch = self._gate, caller.child("program", source)
        gate.ensure_running()
        if branch.ended:
            return await self._repeat(branch, source, branch.ended)
        number = self._begin(branch, number)
        started = time.monotonic()
        outcome = Evaluation(error="It was stopped before it finished.")
        printed = printed or self._limits.printed()
        try:
            outcome = await self._attempt(branch, source, number, printed)
            branch.end(error=outcome.error, limit=outcome.limit, printed="" if outcome.ok else clean(printed.text))
        finally:
            outcome.printed = clean(printed.text)
            self._limits.note(printed)
            self._record(number, source, outcome, started)
        return outcome

    def _begin(self, branch: Branch, number: int | None) -> int:
        """Count the evaluation, unless this run did so before it waited. Returns its number."""
        run = self._gate.run
        if started := branch.passed("started"):
            return int(started.data["call"])
        self._gate.count("subordinate_evaluations")
        return int(branch.add("started", call=number or run.next_call()).data["call"])

    async def _attempt(self, branch: Branch, source: str, number: int, printed: Printed) -> Evaluation:
        try:
            self._gate.check(_SOURCE, byte_size(source), fatal=False)
            async with self._slot():
                return Evaluation(await self._run(branch, clean(source), number, printed))
        except CallFailed as failure:
            return Evaluation(error=failure.message, limit=failure.limit)

    async def _repeat(self, branch: Branch, source: str, ended: Entry) -> Evaluation:
        """One that has run before. If it failed, it left nothing. If not, it runs again for its definitions."""
        if ended.data["error"] is not None:
            self._programs += 1
            self._gate.succeeded |= branch.tools_that_worked()
            return Evaluation(**ended.data)
        printed = self._limits.printed()
        outcome = await self._attempt(branch, source, 0, printed)
        if not outcome.ok or branch.peek():
            raise self._gate.diverged(f"an evaluation went another way ({outcome.error or 'it made fewer calls'})")
        outcome.printed = clean(printed.text)
        return outcome

    async def check(self, source: str, *, is_new: bool = True) -> list[str]:
        """The problems that the source would have as this mission's next evaluation."""
        gate = self._gate
        gate.ensure_running()
        if is_new:
            gate.count("subordinate_source_checks")
        try:
            gate.check(_SOURCE, byte_size(source), fatal=False)
            async with gate.run.shared(_Turns).check, self._clock():
                async with self._session(self._limits.printed(), _no_calls) as session:
                    names = await session.names()
                return await find_problems(clean(source), self._signatures(), names, self._limits.bounds.seconds)
        except CallFailed as failure:
            return [failure.message]

    @asynccontextmanager
    async def _slot(self) -> AsyncIterator[None]:
        slot = self._gate.run.shared(_Turns).evaluation
        async with self._gate.clock("evaluation_admission_timeout_ms"):
            await slot.acquire()
        try:
            yield
        finally:
            slot.release()

    @asynccontextmanager
    async def _clock(self) -> AsyncIterator[None]:
        """Time the sandbox's work, and turn each way in which it can fail into `CallFailed`."""
        try:
            await EVALUATIONS.open()  # Importing Monty is not charged to the first program.
            async with self._gate.clock(_TIMEOUT, fatal=False):
                yield
        except Exhausted as exhausted:
            raise self._limits.breach(exhausted.resource) from None
        except ProgramError as error:
            raise CallFailed(clean(str(error))) from None

    @asynccontextmanager
    async def _session(self, printed: Printed, host: Host) -> AsyncIterator[Interpreter]:
        async with open_session(EVALUATIONS, self._limits.bounds, host, printed) as session:
            if self._saved:
                await session.restore(self._saved)
            else:
                await session.begin(self._toolbox.tools, {"data": self.data} | dict.fromkeys(_HISTORY_NAMES))
                empty = await session.save()
                self._saved, self._empty_bytes = self._saved or empty, len(empty.dump)
            yield session

    async def _run(self, branch: Branch, text: str, number: int, printed: Printed) -> Any:
        self._programs += 1
        # Once named, the history may be read by a kept function in any later evaluation.
        self._reads_history = self._reads_history or bool(_NAMES_HISTORY.search(text))
        history = zip(_HISTORY_NAMES, self._history if self._reads_history else [], strict=False)
        values = {name: copy.value for name, copy in history}
        functions = ToolFunctions(self._gate, self._toolbox, "mission", number)
        async with self._clock(), self._session(printed, partial(functions.call, branch)) as session:
            value = await session.run(Source(f"<program {self._programs}>", text), values)
            copy = await copy_out(value, self._gate.limit(_HISTORY))
            newest = self._history if value is None else [copy, *self._history[:2]]
            self._gate.check(_HISTORY, sum(each.size for each in newest), fatal=False)
            if values:
                await session.run(Source(None, "_1 = _2 = _3 = None"))
            saved = await session.save()
            self._gate.check(KEPT, len(saved.dump) - self._empty_bytes, fatal=False)
        self._saved, self._history = saved, newest
        return copy.value

    def _signatures(self) -> dict[str, str]:
        return {name: signature(tool) for name, tool in self._toolbox.tools.items() if is_name(name)}

    def _record(self, number: int, source: str, outcome: Evaluation, started: float) -> None:
        scrub = self._gate.run.terms.keyring.scrub  # Before a cut, which could leave half of a secret.
        self._gate.record(
            "evaluation",
            {
                "call": number,
                "mission": self._name,
                "source": clean(cut(source, self._gate.limit(_SOURCE))),
                "ok": outcome.ok,
                "value": shorten(scrub(repr(outcome.value)), SHOWN_BYTES) if outcome.ok else None,
                "error": outcome.error,
                "limit": outcome.limit,
                "printed": shorten(scrub(outcome.printed), SHOWN_BYTES),
                "latency_ms": round((time.monotonic() - started) * 1000),
            },
        )


async def _no_calls(call: Call) -> None:
    raise Raise(RuntimeError(f"{call.name} cannot be called here"))


def shorten(text: str, size: int) -> str:
    kept = cut(text, size)
    return text if len(kept) == len(text) else f"{kept}… [{len(text) - len(kept):,} more characters not shown]"
