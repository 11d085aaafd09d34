import pytest

from runs.kernel.missions.code_mode import MODULES
from tests.kernel.programs.helpers import evaluating, flow, outcomes, result_of, values
from tests.support.model_server import answer, call
from tests.support.rig import agent


def program(code):
    return call("run_python", {"code": code})


async def test_definitions_are_kept_and_a_failure_leaves_no_trace(rig):
    sources = "seen = [1]\ndef total():\n    return sum(seen)", "seen.append(2)\nfresh = 1\n[][0]", "total()", "fresh"
    assert await values(rig, *sources) == [None, "failed", 1, "failed"]


async def test_the_last_three_values_are_named_newest_first(rig):
    sources = "def last():\n    return _1", "1", "2", "x = 0", "3", "1 / 0", "4", "[_1, _2, _3]", "last()"
    assert (await values(rig, *sources))[-2:] == [[4, 3, 2], [4, 3, 2]]


async def test_the_three_values_share_one_limit_apart_from_definitions(rig):
    limits = {"evaluation_history_bytes": 25_000, "evaluation_memory_bytes": 5000}
    found = await outcomes(rig, "'a' * 10_000", "_1.upper()", "_1.lower()", "len(_1 + _2)", limits=limits)
    assert [each.get("limit") for each in found] == [None, None, "evaluation_history_bytes", None]


async def test_missions_share_nothing_with_each_other_or_the_workflow(rig):
    body = """
        secret = 1
        await evaluate("mine = 2", "left")
        asked = [("mine + data['n']", "left"), ("mine", "right"), ("secret", "left"), ("llm('Hi')", "left"),
                 ("len(read_file('a.txt')) > 0", "right"), ("read_file('a.txt')", "left"), ("data", "default")]
        return [(await evaluate(*each)).get("value", "failed") for each in asked]
    """
    missions = {"left": {"data": {"n": 40}}, "right": {"tools": ["read_file"]}}
    assert await result_of(rig, body, missions=missions) == [42, "failed", "failed", "failed", True, "failed", None]


async def test_the_slot_is_served_in_order_of_arrival(rig):
    body = """
        await evaluate("import time\\norder = []")
        await pmap(lambda n: evaluate(f"time.sleep(0.01)\\norder.append({n})"), range(6))
        return (await evaluate("order"))["value"]
    """
    assert await result_of(rig, body) == [0, 1, 2, 3, 4, 5]


async def test_an_error_names_the_program_that_holds_the_line(rig):
    *_, failed = await outcomes(rig, "def half(n):\n    return n / 0", "def (", "x = 1\n\nhalf(4)")
    assert failed == {
        "ok": False,
        "error": "<program 1>, line 2: ZeroDivisionError: division by zero\n  called from <program 3>, line 3",
        "limit": None,
    }


async def test_an_evaluation_is_recorded_with_its_tool_calls_inside(rig):
    source = "print('hello')\nread_file('a.txt')[:0] + 'x' * 100_000"
    record = await evaluating(rig, source)
    (event,) = record.of("evaluation")
    assert record.of("tool_call")[0]["inside"] == event["call"]
    assert (event["mission"], event["source"], event["ok"], event["printed"]) == ("default", source, True, "hello\n")
    assert event["value"].startswith("'xxx") and len(event["value"]) < 5000


async def test_a_program_can_handle_a_failed_tool(rig):
    source = "try:\n    read_file('a.text')\nexcept RuntimeError as error:\n    told = str(error)\n'a.txt' in told"
    assert await values(rig, source) == [True]


async def test_a_program_cannot_catch_a_breach_of_the_runs_limits(rig):
    source = "while True:\n    try:\n        read_file('a.txt')\n    except BaseException:\n        pass"
    record = await evaluating(rig, source, limits={"mission_capability_calls": 3})
    assert (record.ending.error["limit"], len(record.of("tool_call"))) == ("mission_capability_calls", 3)


@pytest.mark.parametrize(
    "source, problem",
    [
        ("read_file('a.txt', end=kept).upper() + data + _1", None),
        ("import re\nsearch(re.escape('.'))", None),
        ("kept\nread_file(3)", "line 2: Argument"),
        ("unheard_of + 1", "line 1: Name `unheard_of`"),
        ("\n\ndef (", "line 3: "),
        ("del kept", "line 1: NotImplementedError"),
        ("import socket", "socket"),
        ("#" * 2000, "subordinate_source_bytes"),
    ],
)
async def test_a_check_knows_the_missions_names_and_runs_nothing(rig, source, problem):
    body = "await evaluate('kept = 2')\nreturn await check_source(input['text'])"
    record = await rig.start(flow(body, limits={"subordinate_source_bytes": 1000}), source)
    problems = record.ending.result
    assert problem in problems[0] if problem else problems == [], problems
    assert "tool_call" not in record.kinds


async def test_a_read_in_a_program_is_the_required_read_and_no_loop(rig, model):
    script = model.script(program("print('read')\nlen([read_file('a.txt') for _ in range(5)])"), answer())
    record = await rig.start(agent({"code": True, "require_tool": "read_file"}), script)
    assert (record.ending.answer, script.results) == ("Done.", ["read\n5"])
    assert record.of("evaluation")[0]["call"] == record.of("tool_call")[0]["call"]


async def test_the_model_is_told_its_functions_and_offered_no_write_tool(rig, model):
    script = model.script(program("write_file('new.txt', 'x')"), call("run_python", {"source": "1"}), answer())
    await rig.start(agent({"code": True, "tools": ["read_file", "write_file"]}), script)
    description = script.heard[0].body["tools"][-1]["function"]["description"]
    assert "read_file(path: str, start: " in description and "write_file" not in description
    assert "read-only" in script.results[0] and "one argument" in script.results[1]


async def test_every_module_that_the_model_is_promised_exists(rig):
    assert await values(rig, f"import {MODULES}") == [None]


async def test_each_agent_has_a_mission_of_its_own(rig, model):
    first, second = model.script(program("mine = 1"), answer()), model.script(program("mine"), answer())
    body = "return [await agent('reviewer', cue) for cue in input['cues']]"
    await rig.start(flow(body), input={"cues": [first.cue, second.cue]}, installs=[agent({"code": True})])
    assert "NameError" in second.results[0]
