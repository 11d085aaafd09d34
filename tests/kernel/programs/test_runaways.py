"""Programs that would go on for ever, or that imitate one which did."""

import os
import signal
import subprocess
import sys

import pytest

from runs.kernel.errors import Stop
from tests.kernel.programs.helpers import (
    SPIN,
    error_of,
    evaluating,
    flow,
    outcomes,
    result_of,
    spinning_since,
    values,
    workers,
)
from tests.support.waiting import eventually

DOUBLED = "a = [0]\nfor _ in range(200):\n    a = [a, a]\n"
FLOOD = "while True:\n    try:\n        print('x' * 1000)\n    except BaseException:\n        pass"
WORDS = "'memory limit exceeded: 10000001 bytes > 10000000 bytes'"


@pytest.mark.parametrize(
    "source, limit",
    [
        (FLOOD, "capability_result_bytes"),
        (DOUBLED + "a", "evaluation_history_bytes"),
        ("['x' * 100_000] * 10_000", "evaluation_history_bytes"),
        ("rows = []\nwhile True:\n    rows.append([0] * 50)", "evaluation_heap_words"),
        ("'x' * 2**61", "evaluation_heap_words"),
        ("raise ValueError('x' * 10**9)", "evaluation_heap_words"),
        ("text = 'x' * 8_000_000", "evaluation_memory_bytes"),
    ],
)
async def test_a_runaway_evaluation_is_stopped_by_a_named_limit(rig, source, limit):
    failed, after = await outcomes(rig, source, "1")
    assert (failed["limit"], after["value"]) == (limit, 1)


@pytest.mark.parametrize(
    "body, limit",
    [
        (FLOOD, "terminal_result_bytes"),
        (DOUBLED + "return a", "terminal_result_bytes"),
        (DOUBLED + "await llm('Hi', schema={'enum': a})", "capability_argument_bytes"),
        ("await llm('x' * 10**7)", "capability_argument_bytes"),
    ],
)
async def test_a_runaway_workflow_is_stopped_by_a_named_limit(rig, body, limit):
    assert (await error_of(rig, body))["limit"] == limit


async def test_recursion_through_pmap_has_a_depth_limit(rig):
    error = await error_of(rig, "async def deeper(n):\n    await pmap(deeper, [n])\nawait deeper(0)")
    assert error["message"].startswith("workflow.py, line 3: RecursionError")


async def test_huge_arguments_fail_only_that_call(rig):
    record = await evaluating(rig, DOUBLED + "read_file(a)")
    assert "capability_argument_bytes" in record.ending.result[0]["error"]
    assert record.ending.usage["calls"] == {"read_file": 1}


@pytest.mark.parametrize(
    "source, problem",
    [
        ("def f():\n    f()\nf()", "RecursionError"),
        ("a = []\nfor _ in range(5000):\n    a = [a]\na", "nested at most"),
        ("10**5000", "too long"),
        ("raise ValueError('x' * 10**6)", "ValueError: xxx"),
        ("1 + " * 20_000 + "1", "deeply"),
        ("(" * 5000 + ")" * 5000, "SyntaxError"),
        ("'\0' + 1", "TypeError"),
        (f"raise MemoryError({WORDS})", "MemoryError"),
        (f"try:\n    [0] * 2**62\nexcept MemoryError as error:\n    raise type(error)({WORDS})", "MemoryError"),
        ("raise MemoryError('the worker exceeded its memory limit and was terminated')", "MemoryError"),
        ("raise TimeoutError('feed time limit exceeded: 31s > 30s')", "TimeoutError"),
    ],
    ids=lambda text: ascii(text[:30]),
)
@pytest.mark.parametrize("host", [{}, {"evaluation_loop_iterations": 10**6}], ids=["as written", "loops rewritten"])
async def test_other_failures_are_brief_errors_and_no_breach(rig, host, source, problem):
    rig.configure(host)
    record = await evaluating(rig, source)
    (failed,) = record.ending.result
    assert problem in failed["error"] and len(failed["error"]) < 3000
    assert (failed["limit"], record.of("limit_exceeded")) == (None, [])


async def test_a_value_that_contains_itself_is_cut_at_the_cycle(rig):
    assert await result_of(rig, "a = [1]\na.append(a)\nreturn a") == [1, "[...]"]


@pytest.mark.parametrize(
    "loop",
    [
        "for n in range(TURNS):\n    pass",
        "n = 0\nwhile n < TURNS:\n    n += 1\n    continue\nelse:\n    n",
        "[[0 for a in range(TURNS)] for b in range(5)]",
        "{n: 0 for n in range(TURNS)}",
        "f'{sum(n for n in range(TURNS))}'",
        "next = iter = map = 0\nfor n in range(TURNS):\n    pass",
        "def f(depth):\n    n = 0\n    while n < TURNS:\n        n += 1\n        depth and f(depth - 1)\nf(2)",
        "try:\n    sorted([1], key=lambda _: [n for n in range(TURNS)])\nexcept BaseException:\n    pass",
    ],
)
async def test_each_activation_of_a_loop_has_exactly_its_turns(rig, loop):
    rig.configure({"evaluation_loop_iterations": 5})
    within, beyond = await outcomes(rig, loop.replace("TURNS", "5"), loop.replace("TURNS", "6"))
    assert (within["ok"], beyond["limit"]) == (True, "evaluation_loop_iterations")


async def test_the_loop_counter_is_out_of_reach(rig):
    rig.configure({"evaluation_loop_iterations": 5})
    sources = "_planter_turns = iter", "_ｐlanter_turns = iter", "locals()", "exec('for n in range(9): pass')"
    assert await values(rig, *sources) == ["failed"] * 4


@pytest.mark.parametrize("body", [SPIN, f"await evaluate({SPIN!r})"], ids=["workflow", "evaluation"])
async def test_other_runs_go_on_beside_a_spinning_program_and_a_kill_ends_its_worker(rig, body):
    before = workers()
    record = rig.start(flow(body))
    (pid,) = await eventually(lambda: spinning_since(before))
    assert await values(rig, "1") == [1]
    record.run.stop(Stop.requested("ada"))
    assert (await record).ending.outcome == "killed"
    await eventually(lambda: pid not in workers(), 10)


async def crash(start):
    before = workers()
    record = start()
    (pid,) = await eventually(lambda: spinning_since(before))
    os.kill(pid, signal.SIGKILL)
    return (await record).ending


async def test_a_crashed_worker_fails_one_evaluation(rig):
    _, failed, after = (await crash(lambda: evaluating(rig, "kept = 1", SPIN, "kept"))).result
    assert "crashed" in failed["error"] and (failed["limit"], after["value"]) == (None, 1)


async def test_a_crashed_worker_fails_one_workflow(rig):
    ending = await crash(lambda: rig.start(flow(SPIN)))
    assert ending.outcome == "error" and "crashed" in ending.error["message"]
    assert await result_of(rig, "return 1") == 1


def test_monty_is_not_imported_until_it_is_used():
    code = (
        "import asyncio, sys, runs.kernel.run, runs.kernel.missions.repl, runs.kernel.interpreter as sandbox\n"
        "asyncio.run(sandbox.close_sandboxes())\n"
        "sys.exit('pydantic_monty' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
