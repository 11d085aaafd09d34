"""Finds syntax and type problems in source, and runs none of it."""

import re
from collections.abc import Iterable, Mapping

lazy import pydantic_monty as monty

from runs.kernel.interpreter.execution import ORPHAN_SECONDS
from runs.kernel.interpreter.workers import EVALUATIONS
from runs.kernel.text import cut

MAX_PROBLEMS = 100
PROBLEM_BYTES = 500
CHECKER_BYTES = 256_000_000
# Monty checks only what it is about to run. So a call goes in front, as line 1, and is never answered.
_HALT = "planter_halt"
_PROBLEM = re.compile(r"^main\.py:(\d+):\d+: \w+\[[\w-]+\] (.*)", re.MULTILINE)


async def find_problems(source: str, signatures: Mapping[str, str], names: Iterable[str], seconds: float) -> list[str]:
    """The source may use `names`. Those with `signatures` are functions that return text; the rest may be anything."""
    functions = [f"def {signature} -> str: ..." for signature in signatures.values()]
    # Bound on line 1 and not in the stubs, which hide a name that starts with an underscore.
    untyped = [name for name in names if name.isidentifier() and (name not in signatures or name.startswith("_"))]
    first_line = " = ".join([*untyped, f"{_HALT}()"])
    async with EVALUATIONS.worker(
        limits={"max_memory": CHECKER_BYTES, "max_feed_duration_secs": seconds + ORPHAN_SECONDS},
        type_check=True,
        type_check_format="concise",
        type_check_stubs="\n".join(["from typing import Any", f"def {_HALT}() -> Any: ...", *functions]),
    ) as worker:
        try:
            state = await worker.session.feed_start(f"{first_line}\n{source}")
            while isinstance(state, monty.AsyncFunctionSnapshot) and state.is_os_function:
                state = await state.resume_auto()  # The checker asks for the stubs of an unknown module.
        except monty.MontyTypingError as error:
            found = zip(range(MAX_PROBLEMS), _PROBLEM.finditer(error.display()), strict=False)
            return [_problem(int(match[1]), match[2]) for _, match in found] or [_problem(0, error.display())]
        except monty.MontyError as error:
            worker.alive = worker.session.worker_pid is not None
            frames = error.traceback() if isinstance(error, monty.MontyRuntimeError | monty.MontySyntaxError) else []
            return [_problem(frames[-1].line if frames else 0, str(error))]
    return []


def _problem(line: int, text: str) -> str:
    return cut(f"line {line - 1}: {text}" if line else text, PROBLEM_BYTES)
