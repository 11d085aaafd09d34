"""Short ways to run a workflow, or a series of evaluations, on the rig."""

import os
import textwrap
from pathlib import Path

from tests.support.rig import READ_TOOLS, workflow

SPIN = "while True:\n    pass"


def flow(body, **manifest):
    """A workflow whose `run` has this body, which starts on line 2."""
    source = "async def run(input):\n" + textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return workflow(source, **{"runtime": {"tools": READ_TOOLS}} | manifest)


async def result_of(rig, body, input=None, **manifest):
    record = await rig.start(flow(body, **manifest), input=input or {})
    assert record.ending.outcome == "ok", record.ending.error
    return record.ending.result


async def error_of(rig, body, input=None, **manifest):
    return (await rig.start(flow(body, **manifest), input=input or {})).ending.error


def evaluating(rig, *sources, **manifest):
    body = "return [await evaluate(source) for source in input['sources']]"
    return rig.start(flow(body, **manifest), input={"sources": sources})


async def outcomes(rig, *sources, **manifest):
    record = await evaluating(rig, *sources, **manifest)
    assert record.ending.outcome == "ok", record.ending.error
    return record.ending.result


async def values(rig, *sources, **manifest):
    return [each["value"] if each["ok"] else "failed" for each in await outcomes(rig, *sources, **manifest)]


def workers():
    """This process's live sandbox workers: process id → the clock ticks that it has used."""
    found = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            name, _, rest = stat.read_text().rpartition(") ")
        except OSError:
            continue
        fields = rest.split()
        if name.endswith("(monty") and int(fields[1]) == os.getpid() and fields[0] != "Z":
            found[int(stat.parent.name)] = int(fields[11])
    return found


def spinning_since(before):
    return [pid for pid, ticks in workers().items() if ticks > before.get(pid, 0) + 5]
