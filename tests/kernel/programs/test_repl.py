import asyncio

import pytest

from runs.kernel.errors import Stop
from runs.kernel.missions.repl import Repl
from tests.kernel.programs.helpers import SPIN
from tests.support.rig import agent
from tests.support.waiting import eventually

READ_THEN_SPIN = f"read_file('a.txt')\n{SPIN}"


def start(rig, **limits):
    repl = Repl()
    return repl, rig.start(agent(limits=limits), program=repl.serve, needs_model=False)


async def test_inputs_build_on_each_other_until_it_is_closed(rig):
    repl, record = start(rig)
    assert (await repl.evaluate("text = read_file('a.txt')"))["value"] is None
    assert await repl.evaluate("print('hi')\n'file a' in text and 'yes'") == {
        "ok": True,
        "value": "'yes'",
        "printed": "hi\n",
        "error": None,
        "limit": None,
        "ended": False,
    }
    repl.close()
    assert (await record).ending.outcome == "ok" and len(record.of("evaluation")) == 2
    assert (await repl.evaluate("1"))["ended"]


async def test_an_inputs_own_breach_leaves_the_session_open(rig):
    repl, record = start(rig)
    failed = await repl.evaluate("'x' * 10**9")
    assert (failed["limit"], failed["ended"]) == ("evaluation_heap_words", False)
    repl.close()
    await record


@pytest.mark.parametrize(
    "limit, value", [("terminal_result_bytes", 10), ("entry_source_bytes", 5), ("subordinate_evaluations", 1)]
)
async def test_a_breach_of_the_runs_limits_ends_the_session(rig, limit, value):
    repl, record = start(rig, **{limit: value})
    await repl.evaluate("1")
    last = await repl.evaluate("'x' * 20")
    assert (last["ended"], last["limit"], (await record).ending.error["limit"]) == (True, limit, limit)


@pytest.mark.parametrize("outcome, reason", [("killed", "Killed by ada."), ("ok", "The session was closed.")])
async def test_waiting_inputs_return_when_the_run_ends(rig, outcome, reason):
    repl, record = start(rig)
    inputs = asyncio.gather(repl.evaluate(READ_THEN_SPIN), repl.evaluate("1"))
    await eventually(lambda: record.of("tool_result"))
    record.run.stop(Stop.requested("ada")) if outcome == "killed" else repl.close()
    assert [(each["ended"], each["error"]) for each in await inputs] == [(True, reason)] * 2
    assert ((await record).ending.outcome, record.kinds[-1]) == (outcome, "run_stopped")


async def test_an_interrupted_input_is_forgotten(rig):
    repl, record = start(rig)
    await repl.evaluate("n = 1")
    spinning = asyncio.create_task(repl.evaluate(f"n = 2\n{READ_THEN_SPIN}"))
    await eventually(lambda: record.of("tool_result"))
    spinning.cancel()
    assert (await repl.evaluate("n"))["value"] == "1" and spinning.cancelled()
    repl.close()
    await record


async def test_a_run_that_never_served_is_told_through_close(rig):
    repl, record = start(rig)
    record.run.stop(Stop.requested("ada"))
    waiting = asyncio.create_task(repl.evaluate("1"))
    repl.close((await record).ending.error["message"])
    assert (await waiting)["error"] == "Killed by ada."
