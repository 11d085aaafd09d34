"""Source as its author wrote it, beside the code that runs, so that an error points at the author's own line."""

import asyncio
import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from subprocess import PIPE

lazy from pydantic_monty import Frame

from runs.kernel.interpreter import loop_rewrite
from runs.kernel.interpreter.errors import ProgramError
from runs.kernel.text import Json, cut

INLINE_CHARACTERS = 2000  # Python's parser holds the GIL, so more than this is parsed in another process.
MESSAGE_BYTES = 2000
CALLERS_SHOWN = 3


@dataclass(frozen=True)
class Source:
    name: str | None  # None for Planter's own code, which errors do not show.
    text: str
    rewritten: str | None = None
    lines: dict[int, int] = field(default_factory=dict)  # Of the rewritten code, to those of the text.

    @property
    def code(self) -> str:
        return self.rewritten or self.text

    async def with_counted_loops(self) -> Source:
        small = len(self.text) <= INLINE_CHARACTERS
        result = loop_rewrite.rewrite(self.text) if small else await _rewrite_elsewhere(self.text)
        if "problem" in result:
            raise ProgramError(f"{self.name}, line {result['line']}: SyntaxError: {result['problem']}")
        return replace(self, rewritten=result["code"], lines=dict(result["lines"]))


def source_of(frame: Frame, fed: Sequence[Source]) -> Source:
    """Monty names a session's sources <python-input-0>, <python-input-1> and so on."""
    number = frame.filename.removeprefix("<python-input-").removesuffix(">")
    return fed[int(number)] if number.isdigit() else fed[-1]


def describe(problem: str, frames: Sequence[Frame], fed: Sequence[Source]) -> str:
    """The problem, the place where it arose, and the nearest callers."""
    places: dict[str, None] = {}
    for frame in reversed(frames):
        if (source := source_of(frame, fed)).name:
            places[f"{source.name}, line {source.lines.get(frame.line, frame.line)}"] = None
    problem = cut(problem, MESSAGE_BYTES)
    if not places:
        return problem
    origin, *callers = places
    return "\n  called from ".join([f"{origin}: {problem}", *callers[:CALLERS_SHOWN]])


async def _rewrite_elsewhere(text: str) -> Json:
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-I", "-S", loop_rewrite.__file__, stdin=PIPE, stdout=PIPE
    )
    try:
        output, _ = await process.communicate(text.encode())
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    return {"problem": "the source could not be parsed", "line": 1} if process.returncode else json.loads(output)
