"""One program's time on a worker: feeds it source, answers its calls, and tells its errors from its breaches."""

import asyncio
import math
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

lazy from pydantic_monty import (
    AsyncFunctionSnapshot,
    AsyncFutureSnapshot,
    AsyncNameLookupSnapshot,
    AsyncSnapshot,
    ExternalSettledResult,
    MontyComplete,
    MontyCrashedError,
    MontyError,
    MontyRuntimeError,
    MontySyntaxError,
)

from runs.kernel.interpreter.errors import Exhausted, ProgramError, Resource
from runs.kernel.interpreter.loop_rewrite import GUARD, TRIP
from runs.kernel.interpreter.pending import Group, Later, Pending
from runs.kernel.interpreter.source_map import Source, describe, source_of
from runs.kernel.interpreter.workers import Pool, Worker
from runs.kernel.text import Json, byte_size, cut

RECURSION_DEPTH = 1000
ORPHAN_SECONDS = 2  # The caller keeps the clock. Monty's runs this much longer, to end a worker whose host has died.
_SIBLING_FAILED = "this branch was stopped, because another one failed"


@dataclass(frozen=True)
class Bounds:
    heap_bytes: int
    seconds: float
    loop_turns: int | None
    # A program can raise a MemoryError in Monty's very words, but cannot know the figure that a real one quotes.
    # The slack is less than Monty's own use of the heap.
    slack: int = field(default_factory=lambda: 1 + secrets.randbelow(40_000))

    @property
    def max_memory(self) -> int:
        return self.heap_bytes + self.slack


class Call(NamedTuple):
    name: str
    args: tuple[Any, ...]
    kwargs: Json
    group: Group


class Raise(Exception):
    """Raised by the host to raise `error` in the program. Any other exception ends the program, uncaught."""

    def __init__(self, error: Exception) -> None:
        self.error = error


Host = Callable[[Call], Awaitable[Any]]  # Returns the call's value, or a `Later`.


class Saved(NamedTuple):
    dump: bytes
    fed: tuple[Source, ...]


class Printed:
    """What a program prints, up to `room` bytes."""

    def __init__(self, room: int) -> None:
        self.room, self.size = room, 0
        self.is_watched = False  # Then each line comes at once, which costs a call for each.
        self._pieces: list[str] = []

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def add(self, text: str) -> None:
        if self.size < self.room:
            self._pieces.append(cut(text, self.room - self.size))
        self.size += byte_size(text)


@asynccontextmanager
async def open_session(pool: Pool, bounds: Bounds, host: Host, printed: Printed) -> AsyncIterator[Interpreter]:
    limits = {
        "max_memory": bounds.max_memory,
        "max_feed_duration_secs": bounds.seconds + ORPHAN_SECONDS,
        "max_recursion_depth": RECURSION_DEPTH,
        "max_suspensions": 2**31,
    }
    options = {"os_policy": {"sleep_system_max": math.inf}, "print_flush_interval": 0 if printed.is_watched else None}
    pending = Pending()
    try:
        async with pool.worker(limits=limits, **options) as worker:
            yield Interpreter(worker, bounds, host, printed, pending)
    finally:
        await pending.abandon()


class Interpreter:
    """Every method may raise `ProgramError` or `Exhausted`, after which the session is of no more use."""

    def __init__(self, worker: Worker, bounds: Bounds, host: Host, printed: Printed, pending: Pending) -> None:
        self._worker, self._bounds, self._host, self._printed, self._pending = worker, bounds, host, printed, pending
        self._fed: list[Source] = []
        # These would run code that the loop rewrite has not seen, or reach its counters.
        self._refused = ["eval", "exec", "locals"] if bounds.loop_turns else []

    async def begin(self, functions: Iterable[str], values: Json, prelude: str = "") -> None:
        """Bind the host's functions and `values`, and run Planter's own definitions."""
        guard = GUARD.format(turns=self._bounds.loop_turns) if self._bounds.loop_turns else ""
        names = {name: _host_function(name) for name in [*functions, *self._refused]}
        await self.run(Source(None, f"_planter_names = locals\n{guard}{prelude}"))
        await self.run(Source(None, "None"), names | values)

    def when_idle(self, callback: Callable[[], None]) -> None:
        """Call this whenever the program waits for nothing but calls that have no `order`."""
        self._pending.on_idle = callback

    async def restore(self, saved: Saved) -> None:
        self._fed = list(saved.fed)
        with self._translated("heap"):
            await self._worker.session.load_session(saved.dump)

    async def save(self) -> Saved:
        with self._translated("saving"):
            return Saved(await self._worker.session.dump(), tuple(self._fed))

    async def names(self) -> list[str]:
        """The globals that have been defined."""
        names: list[str] = await self.run(Source(None, "[*_planter_names()]"))
        return names

    async def run(self, source: Source, values: Json | None = None) -> Any:
        """The value of the source's last expression."""
        if source.name and self._bounds.loop_turns:
            source = await source.with_counted_loops()
        self._fed.append(source)
        with self._translated("heap"):
            state = await self._worker.session.feed_start(source.code, inputs=values, print_callback=self._print)
            while self._worker.alive and not isinstance(state, MontyComplete):
                state = await self._advance(state)
            if isinstance(state, MontyComplete) and self._worker.alive:
                return state.output
        raise Exhausted("printing")

    def _print(self, _stream: str, text: str) -> None:
        self._printed.add(text)
        if self._printed.size > self._printed.room:
            self._worker.kill()

    async def _advance(self, state: Any) -> AsyncSnapshot:
        if isinstance(state, AsyncNameLookupSnapshot):
            return await state.resume()
        if isinstance(state, AsyncFutureSnapshot):
            call_id, task = await self._pending.next()
            return await state.resume({call_id: _result_of(task)})
        return await self._answer(state)

    async def _answer(self, state: AsyncFunctionSnapshot) -> AsyncSnapshot:
        name = state.function_name
        if state.is_os_function and name not in ("system.sleep", "system.async_sleep"):
            return await state.resume_not_handled()
        try:
            value = await self._call(Call(name, state.args, state.kwargs, self._pending.group), state.is_os_function)
        except Raise as raised:
            return await state.resume({"exception": raised.error})
        if isinstance(value, Later):
            self._pending.start(state.call_id, value)
            return await state.resume({"future": ...})
        return await state.resume({"return_value": value})

    async def _call(self, call: Call, is_sleep: bool) -> Any:
        if is_sleep:
            sleep = self._pending.sleep(*call.args)
            return await sleep if call.name == "system.sleep" else Later(sleep)
        if call.name in self._refused:
            raise Raise(NotImplementedError(f"{call.name}() is not available while loops are limited"))
        return await self._host(call)

    @contextmanager
    def _translated(self, memory: Resource) -> Iterator[None]:
        """Monty's errors as this package's. Running out of memory is charged to `memory`."""
        try:
            yield
        except MontyError as error:
            self._worker.alive &= self._worker.session.worker_pid is not None
            if self._printed.size > self._printed.room:
                raise Exhausted("printing") from None
            if isinstance(error, MontyCrashedError):
                raise ProgramError(f"The sandbox's worker process crashed: {error}") from None
            if isinstance(error, MontyRuntimeError) and (resource := self._exhausted(error, memory)):
                raise Exhausted(resource) from None
            if isinstance(error, MontyRuntimeError | MontySyntaxError):
                raise ProgramError(describe(error.display("type-msg"), error.traceback(), self._fed)) from None
            raise ProgramError(describe(str(error), [], self._fed)) from None

    def _exhausted(self, error: MontyRuntimeError, memory: Resource) -> Resource | None:
        words = error.display("type-msg")
        genuine = not self._worker.alive or words.endswith(f" > {self._bounds.max_memory} bytes")
        if not (words.startswith("MemoryError") and genuine):
            return None
        tripped = (frame.function_name == TRIP and not source_of(frame, self._fed).name for frame in error.traceback())
        return "loops" if any(tripped) else memory


def _host_function(name: str) -> Callable[[], None]:
    """Monty binds a function by its name, and suspends the program at each call of it."""

    def function() -> None: ...

    function.__name__ = name
    return function


def _result_of(task: asyncio.Task[Any]) -> ExternalSettledResult:
    if task.cancelled():
        return {"exc_type": "BaseException", "message": _SIBLING_FAILED}  # Which `except Exception` lets through.
    try:
        return {"return_value": task.result()}
    except Raise as raised:
        return {"exception": raised.error}
