import asyncio
import json

import pytest

from runs.kernel.errors import Stop
from tests.kernel.programs.helpers import error_of, flow, result_of
from tests.support.model_server import Turn, answer, failure, hang, look
from tests.support.rig import KEY, agent, workflow
from tests.support.waiting import eventually

READS = {"tools": ["read_file"]}
SCORE = {"type": "object", "properties": {"score": {"type": "integer"}}, "required": ["score"]}


async def test_a_plain_message_arrives_as_text(rig):
    record = await rig.start(flow("return input"), "Hello \ud800")
    assert record.ending.result == {"text": "Hello \ufffd"}


async def test_the_result_becomes_json(rig):
    body = """
        import datetime
        from dataclasses import dataclass
        @dataclass
        class Point:
            x: int
        return [(1, 2), {3}, {4: b"five"}, Point(6), datetime.date(2020, 1, 2), float("nan")]
    """
    assert await result_of(rig, body) == [[1, 2], [3], {"4": "five"}, {"x": 6}, "2020-01-02", None]


async def test_a_result_that_exactly_fits_is_delivered(rig):
    assert await result_of(rig, "return ['é', 1]", limits={"terminal_result_bytes": 8}) == ["é", 1]
    assert (await error_of(rig, "return ['é', 10]", limits={"terminal_result_bytes": 8}))["stopped"] == "limit"


async def test_llm_returns_the_text_and_streams_no_draft(rig, model):
    script = model.script(answer("Forty two."))
    record = await rig.start(flow("return await llm(input['text'])"), script)
    assert (record.ending.result, record.drafts) == ("Forty two.", [])


@pytest.mark.parametrize("reply", ['{"score": 3}', '```json\n{"score": 3}\n```', 'Here:\n```\n{"score": 3}\n```\nOK'])
async def test_llm_with_a_schema_returns_the_value(rig, model, reply):
    script = model.script(answer(reply))
    assert await result_of(rig, "return await llm('Rate it', schema=input)", SCORE) == {"score": 3}
    assert json.dumps(SCORE, separators=(",", ":")) in script.heard[0].body["messages"][0]["content"]


@pytest.mark.parametrize("reply, problem", [('{"score": "high"}', "score: 'high'"), ("Three.", "not JSON")])
async def test_a_reply_that_does_not_fit_the_schema_raises(rig, model, reply, problem):
    model.script(answer(reply))
    body = "try:\n    await llm('Rate it', schema=input)\nexcept RuntimeError as error:\n    return str(error)"
    assert problem in await result_of(rig, body, SCORE)


async def test_an_uncaught_model_failure_keeps_its_hint_and_names_the_line(rig, model):
    model.script(failure(401, {"error": {"message": "Bad key"}}))
    record = await rig.start(flow("pass\nawait llm('Hi')"))
    error, cause = record.ending.error, record.of("model_error")[0]
    assert (error["stopped"], error["code"], error["hint"]) == ("error", cause["code"], cause["hint"])
    assert error["message"].startswith("workflow.py, line 3: RuntimeError")


@pytest.mark.parametrize(
    "call, problem",
    [
        ("llm()", "TypeError: llm(): missing a required argument: 'prompt'"),
        ("llm(['Hi'])", "prompt cannot be of type list"),
        ("llm('Hi', schema={'type': 'text'})", "not a valid JSON Schema"),
        ("llm('Hi', model='mian')", "did you mean main?"),
        ("agent('nobody', 'Go')", "No agent called nobody"),
        ("agent('nobody', 'Go', max_turns=0)", "at least 1"),
        ("evaluate('1', mission='defualt')", "did you mean default?"),
        ("search('undeclared')", "NameError"),
        ("read_file('a.txt', 1, 2, 3)", "too many arguments"),
        ("read_file('a.txt', path='b.txt')", "path twice"),
        ("read_file('missing.txt')", "RuntimeError"),
        ("open('/etc/hostname')", "PermissionError"),
    ],
)
async def test_a_mistaken_call_is_explained(rig, call, problem):
    error = await error_of(rig, f"await {call}", workflow=READS)
    assert error["message"].startswith("workflow.py, line 2: ") and problem in error["message"]


async def test_tools_take_positional_and_keyword_arguments(rig):
    record = await rig.start(flow("return await read_file('b.txt', 2, end=3)", workflow=READS))
    assert record.ending.result.count("This is file b.") == 2
    assert record.of("tool_call")[0]["args"] == {"path": "b.txt", "start": 2, "end": 3}


async def test_a_write_tool_is_refused_in_read_only_mode(rig):
    record = await rig.start(flow("await write_file('new.txt', 'x')", workflow={"tools": ["write_file"]}))
    assert "read-only" in record.ending.error["message"] and record.of("tool_result")[0]["refused"]
    assert not (rig.workspace / "new.txt").exists()


async def test_agents_answer_under_ids_of_their_own(rig, model):
    script = model.script(answer("Fine."))
    body = "return await pmap(lambda task: agent('reviewer', task), [input['text']] * 2)"
    record = await rig.start(flow(body), script, installs=[agent()])
    assert record.ending.result == ["Fine.", "Fine."]
    assert {e["agent_id"] for e in record.events if e["kind"] == "agent_finished"} == {"reviewer:1", "reviewer:2"}


@pytest.mark.parametrize(
    "turns, limits, outcome", [(2, {}, "max_steps"), (None, {"mission_capability_calls": 1}, "limit")]
)
async def test_an_agent_that_is_stopped_fails_only_its_own_call(rig, model, turns, limits, outcome):
    script = model.script(look("a.txt"), look("b.txt"), answer())
    body = f"try:\n    await agent('reviewer', input['text'], {turns})\nexcept RuntimeError:\n    return 'went on'"
    record = await rig.start(flow(body), script, installs=[agent(limits=limits)])
    assert (record.ending.result, record.of("agent_finished")[0]["outcome"]) == ("went on", outcome)


async def test_a_kill_closes_the_calls_and_ends_each_agent(rig, model):
    script = model.script(hang())
    body = "await pcalls([lambda: agent('reviewer', input['text']), lambda: llm(input['text'])])"
    record = rig.start(flow(body), script, installs=[agent()])
    await eventually(lambda: len(script.heard) == 2)
    record.run.stop(Stop.requested("ada"))
    await record
    assert record.kinds[-4:] == ["killed", "agent_finished", "run_error", "run_stopped"]
    await eventually(lambda: all(heard.hung_up_at for heard in script.heard))


@pytest.mark.parametrize("limits", [{}, {"workflow_loop_iterations": 100}], ids=["as written", "loops rewritten"])
@pytest.mark.parametrize("padding", [0, 3000], ids=["small", "large"])
async def test_an_error_names_the_authors_file_and_line(rig, limits, padding):
    rig.configure(limits)
    source = f"""# {"-" * padding}

async def divide(n):
    while n < 5:

        # Halfway.
        n += 1
    return 1 / (n - 7)

async def run(input):
    print("starting")
    return await pmap(divide, [6, 7])
"""
    error = (await rig.start(workflow(source))).ending.error
    assert error["message"].startswith("workflow.py, line 8: ZeroDivisionError")
    assert "starting" in error["hint"]


async def test_a_secret_is_not_returned(rig, model):
    model.script(answer())
    assert KEY not in await result_of(rig, "await llm('Hi')\nreturn input['key']", {"key": KEY})


async def test_pmap_keeps_order_and_width(rig):
    body = """
        import asyncio
        live, widest = [], []
        async def branch(n):
            live.append(n)
            widest.append(len(live))
            await asyncio.sleep((7 - n) / 500)
            live.remove(n)
            return n * n
        return [await pmap(branch, range(7)), max(widest), await pmap(branch, []), await pcalls([lambda: branch(3)])]
    """
    assert await result_of(rig, body, limits={"live_provider_tasks": 3}) == [[0, 1, 4, 9, 16, 25, 36], 3, [], [9]]


async def test_nesting_does_not_deadlock_on_one_slot(rig, model):
    model.script(answer("x"))
    body = """
        async def inner(word):
            await evaluate("read_file('a.txt')")
            return await pmap(llm, word)
        return await pmap(inner, ["ab", "c"])
    """
    assert await result_of(rig, body, limits={"live_provider_tasks": 1}) == [["x", "x"], ["x"]]


async def test_a_failed_branch_stops_its_siblings_and_nothing_else(rig, model):
    stuck, bystander = model.script(hang()), model.script(answer("unharmed", delay=0.3))
    body = """
        import asyncio
        async def stubborn():
            try:
                await pmap(llm, [input["stuck"]] * 2)
            except Exception:
                pass
            await llm(input["stuck"])
        async def failing():
            await llm(input["bystander"])
            raise ValueError("first")
        async def doomed():
            try:
                await pcalls([stubborn, failing])
            except ValueError as error:
                return str(error)
        async def patient():
            return [await llm(input["bystander"]) for _ in range(2)]
        return [await pcalls([doomed, patient]), await llm(input["bystander"])]
    """
    result = await result_of(rig, body, {"stuck": stuck.cue, "bystander": bystander.cue})
    assert result == [["first", ["unharmed"] * 2], "unharmed"]
    assert len(stuck.heard) == 2
    await eventually(lambda: all(heard.hung_up_at for heard in stuck.heard))


async def test_gather_is_held_to_the_same_width_count_and_clock(rig, model):
    body = "import asyncio\nreturn await asyncio.gather(*[llm('Hi') for _ in range(6)])"
    model.script(answer(delay=0.02))
    record = await rig.start(flow(body, limits={"live_provider_tasks": 2}))
    assert (len(record.ending.result), record.ending.peaks["live_provider_tasks"]) == (6, 2)
    model.script(hang())
    for limit, value in ("workflow_capability_calls", 5), ("parallel_timeout_ms", 100):
        assert (await error_of(rig, body, limits={limit: value}))["limit"] == limit


async def test_calls_that_are_never_awaited_end_with_the_workflow(rig, model):
    stuck, quick = model.script(hang()), model.script(answer())
    body = "llm(input['stuck'])\nllm(input['quick'])\nreturn [await llm(input['quick']) for _ in range(2)]"
    assert await result_of(rig, body, {"stuck": stuck.cue, "quick": quick.cue}) == ["Done."] * 2
    await eventually(lambda: all(heard.hung_up_at for heard in stuck.heard))


async def test_200_workflows_wait_on_a_model_at_once(rig, model):
    class OnceAllHaveAsked(Turn):
        async def play(self, request, number):
            await eventually(lambda: len(script.heard) == 200, 100)
            return await super().play(request, number)

    script = model.script(OnceAllHaveAsked("6 * 7"))
    bundle = flow("return await evaluate(await llm(input['text']))", budget={"wall_seconds": 120})
    records = await asyncio.gather(*[rig.start(bundle, script, has_workspace=False) for _ in range(200)])
    assert [record.ending.result for record in records] == [{"ok": True, "value": 42}] * 200


async def test_a_workflow_cannot_catch_the_lower_deadline_of_another_model(rig, model):
    slow = {"source": "llm", "model": "openai-compat:slow", "base_url": model.url}
    rig.configure(install={"slow": slow | {"ceilings": {"request_timeout_ms": 150}}})
    model.script(hang())
    run = await rig.start(
        flow("try:\n    await llm('Hi', model='slow')\nexcept BaseException:\n    return 1"), input={}
    )
    assert (run.ending.outcome, run.of("limit_exceeded")[0]["value"]) == ("limit", 150)


@pytest.mark.parametrize(("body", "is_copied"), [("return 1", False), ("start = agent", True)])
async def test_only_a_workflow_that_can_start_a_writer_gets_a_private_copy(rig, body, is_copied):
    writer = agent({"tools": ["write_file"]})
    run = await rig.start(flow(body), installs=[writer], read_only=False)
    assert (run.ending.outcome, any(rig.home.glob("copies/*"))) == ("ok", is_copied)
