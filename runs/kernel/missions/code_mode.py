"""Code mode: the tool `run_python`, by which a model evaluates programs in its own default mission."""

from runs.kernel.errors import UnusableCall
from runs.kernel.gate.gate import Gate
from runs.kernel.missions.functions import signature
from runs.kernel.missions.mission import DEFAULT, Evaluation, Mission, shorten
from runs.kernel.record.transcript import Branch
from runs.kernel.terms.terms import AgentSpec
from runs.kernel.text import Json
from runs.kernel.toolbox import Toolbox
from runs.kernel.tools.base import Context, Output, Tool

TOLD_BYTES = 16_000  # Of the value, and of what was printed: the conversation must go on fitting its budgets.
MODULES = (
    "asyncio, base64, binascii, bisect, collections, colorsys, copy, csv, dataclasses, datetime, decimal, fnmatch, "
    "functools, hashlib, itertools, json, keyword, math, os, pathlib, posixpath, random, re, stat, statistics, sys, "
    "time, tomllib, typing, unicodedata"
)
PARAMETERS = {
    "type": "object",
    "properties": {"code": {"type": "string", "description": "Python source. End it with the expression to return."}},
    "required": ["code"],
    "additionalProperties": False,
}
_PURPOSE = (
    "Run a Python program in a sandbox. You get what it prints and the value of its last expression, so compute in "
    "the program and return only what you need. Definitions are kept for your next program, unless this one fails. "
    "_1, _2 and _3 are the last three values."
)
_FUNCTIONS = (
    "It can call these tools as plain functions, without await. Each returns its text or raises RuntimeError. "
    "Call them from loops or comprehensions, not from map(), filter() or a sort key."
)
_LACKS = (
    "This is a subset of Python, with no files (no open), network or environment. It lacks yield, del, super(), "
    "method decorators such as @property, exception subclasses, async with and async for. "
    f"The only modules, some of them partial, are: {MODULES}."
)


def run_python_tool(gate: Gate, branch: Branch, agent: AgentSpec, toolbox: Toolbox) -> Tool:
    mission = Mission(gate, agent.manifest, DEFAULT, toolbox)

    async def run(context: Context, args: Json) -> Output:
        return _output(await mission.evaluate(branch, args["code"], context.call))

    return Tool("run_python", _description(toolbox, mission), PARAMETERS, "read", _parse, run, is_program=True)


def _description(toolbox: Toolbox, mission: Mission) -> str:
    parts = [_PURPOSE]
    if toolbox.tools:
        parts.append("\n".join([_FUNCTIONS, *(f"{signature(tool)} -> str" for tool in toolbox.tools.values())]))
    if mission.data is not None:
        parts.append(f"The variable `data` holds: {shorten(repr(mission.data), 300)}")
    return "\n\n".join([*parts, _LACKS])


def _parse(args: Json) -> Json:
    if args.keys() != {"code"} or not isinstance(args["code"], str):
        raise UnusableCall("run_python takes one argument, code, which is a string. The call was not run.")
    return args


def _output(evaluation: Evaluation) -> Output:
    printed, value = shorten(evaluation.printed.rstrip("\n"), TOLD_BYTES), evaluation.value
    if not evaluation.ok:
        text = f"{evaluation.error}\nNone of this program's definitions were kept."
        detail = {"limit": evaluation.limit} if evaluation.limit else None
        return Output(f"{text}\nIt had printed:\n{printed}" if printed else text, ok=False, detail=detail)
    shown = "" if value is None else shorten(value if value and isinstance(value, str) else repr(value), TOLD_BYTES)
    return Output("\n".join(filter(None, [printed, shown])) or "The program ran. It printed nothing and has no value.")
