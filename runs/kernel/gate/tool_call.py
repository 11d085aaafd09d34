"""One tool call: counted, recorded, committed first if it writes, run, and held to the size limits."""

import asyncio
import time
from functools import partial
from typing import Literal

from runs.kernel.errors import CallFailed, Stop
from runs.kernel.gate.gate import Gate
from runs.kernel.limits.catalog import WORD_BYTES
from runs.kernel.text import Json, byte_size, clean, cut, encode
from runs.kernel.tools.base import Context, Output, Tool

Side = Literal["workflow", "mission"]


async def call_tool(gate: Gate, tool: Tool, args: Json, side: Side, inside: int | None = None) -> Output:
    """`args` have been through `tool.parse`. `inside` is the number of the evaluation that makes the call.

    A failure is returned, with the limit behind it, if any, in its detail. Only `Stop` is raised.
    """
    gate.admit(side, tool.name)
    about = _record_call(gate, tool.name, given(args), inside)
    started = time.monotonic()
    try:
        gate.check("capability_argument_bytes", len(encode(args)), fatal=False)
        output = await _run(gate, tool, args, about["call"])
        gate.check("capability_result_bytes", byte_size(output.text), fatal=False)
    except CallFailed as failure:
        output = Output(failure.message, ok=False, detail={"limit": failure.limit} if failure.limit else None)
    except asyncio.CancelledError:
        if gate.run.halted_by is None:  # Only its caller was stopped, so the trace goes on, and the call needs an end.
            _record_result(gate, about, Output("Stopped before it finished.", ok=False))
        raise
    output = Output(gate.run.terms.keyring.mask(clean(output.text)), output.ok, output.detail)
    if output.ok:
        gate.succeeded.add(tool.name)
    _record_result(gate, about | {"latency_ms": round((time.monotonic() - started) * 1000)}, output)
    return output


def given(args: Json) -> Json:
    """As people are shown them: without the optional ones that were left out."""
    return {name: value for name, value in args.items() if value is not None}


def refuse_call(gate: Gate, name: str, args: object, reason: str, inside: int | None = None) -> Output:
    """Record a call that broke the protocol and is not run, and count it."""
    output = Output(clean(reason), ok=False, detail={"refused": True})
    _record_result(gate, _record_call(gate, cut(name, 100), args, inside), output)
    gate.count("protocol_errors")
    return output


async def _run(gate: Gate, tool: Tool, args: Json, number: int) -> Output:
    max_bytes = gate.limit("provider_heap_words") * WORD_BYTES
    context = Context(gate.run.workspace, max_bytes, partial(gate.hold, fatal=False), number, gate.run.terms.keyring)
    if tool.effect == "write":
        try:
            await gate.run.recorder.commit()
        except Stop as stop:
            gate.end_run(stop)
    gate.ensure_running()
    if not tool.takes_slot:
        return await tool.run(context, args)
    async with gate.slot():
        output = await tool.run(context, args)
    context.hold(byte_size(output.text))
    return output


def _record_call(gate: Gate, name: str, args: object, inside: int | None) -> Json:
    about: Json = {"call": next(gate.run.call_numbers), "tool": name}
    if inside is not None:
        about["inside"] = inside
    gate.record("tool_call", about | {"args": args})
    return about


def _record_result(gate: Gate, about: Json, output: Output) -> None:
    gate.record("tool_result", about | {"ok": output.ok, "output": output.text} | (output.detail or {}))
