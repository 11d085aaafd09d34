import json

import pytest

from runs.kernel.errors import Stop
from runs.kernel.terms.terms import ParentOptions
from tests.support.model_server import answer, call, hang, look
from tests.support.rig import READ_TOOLS, agent, workflow
from tests.support.waiting import eventually

WORKER = agent(name="worker")


def parent(**manifest):
    return agent({"tools": [], "max_steps": 4}, name="parent", **manifest)


def plan(*agents):
    return call("plan", {"reason": "It needs them.", "agents": list(agents)})


def task(name, script, *after, bundle="worker"):
    return {"id": name, "bundle": bundle, "task": script.cue, "depends_on": list(after)}


def outcomes(run):
    finished = (event for event in run.events if event["kind"] == "agent_finished" and event["agent_id"] != "parent")
    return {event["agent_id"]: event["payload"]["outcome"] for event in finished}


async def test_small_talk_is_marked_as_having_read_nothing(rig, model):
    run = await rig.start(parent(), model.script(call("plan", {"reason": "A greeting.", "reply": "Hello."})))
    assert (run.ending.answer, run.ending.read_nothing) == ("Hello.", True)


async def test_a_parent_that_will_not_plan_sends_no_answer(rig, model):
    run = await rig.start(parent(), model.script(answer("The code is fine.")), installs=[WORKER])
    assert (run.ending.answer, run.ending.error["code"]) == (None, "guardrail/required_tool")


async def test_agents_run_in_dependency_order_and_are_merged(rig, model):
    first, second = model.script(answer("Line 9.")), model.script(answer("Fix it so."))
    script = model.script(plan(task("b", second, "a"), task("a", first)), answer("Merged."))
    run = await rig.start(parent(), script, installs=[WORKER])
    handed_on = second.heard[0].body["messages"][-1]["content"]
    assert handed_on.index("Line 9.") < handed_on.index(second.cue)
    assert all(text in json.dumps(script.heard[1].body) for text in ("Line 9.", "Fix it so."))
    assert run.ending.answer == "Merged."


async def test_the_last_line_names_the_agents_that_failed(rig, model):
    fine, looping, never = model.script(answer("Found it.")), model.script(look()), model.script(answer())
    steps = task("a", fine), task("b", looping), task("c", never, "b")
    run = await rig.start(parent(), model.script(plan(*steps)), installs=[WORKER])
    assert run.ending.answer == "Found it.\n\nThese agents gave no answer: b (killed), c (skipped)."
    assert (run.ending.failed_agents, never.heard) == (["b", "c"], [])


async def test_with_no_answer_the_run_ends_in_the_first_failure(rig, model):
    run = await rig.start(parent(), model.script(plan(task("a", model.script(look())))), installs=[WORKER])
    assert (run.ending.error["code"], len(run.of("killed"))) == ("guardrail/loop", 1)


async def test_a_kill_stops_those_running_and_skips_the_rest(rig, model):
    slow = model.script(hang())
    steps = [*(task(name, slow) for name in "abc"), task("d", slow, "a")]
    run = rig.start(parent(), model.script(plan(*steps)), installs=[WORKER], parent=ParentOptions(max_concurrency=2))
    await eventually(lambda: len(slow.heard) == 2)
    run.run.stop(Stop.requested("ada"))
    assert outcomes(await run) == {"a": "killed", "b": "killed", "c": "skipped", "d": "skipped"}
    assert (len(slow.heard), run.kinds[-2:]) == (2, ["run_error", "run_stopped"])


@pytest.mark.parametrize(
    "steps, told",
    [
        ([{"id": name} for name in "abcde"], "at most 4"),
        ([{"id": "a"}, {"id": "a"}], "listed twice"),
        ([{"id": "parent"}], "your own"),
        ([{"id": 'a"b'}], "letters"),
        ([{"id": "a", "depends_on": ["z"]}], "no agent has the id z"),
        ([{"id": "a", "depends_on": ["a"]}], "cycle"),
        ([{"id": "a", "bundle": "workr"}], "did you mean worker"),
        ([{"id": "a", "bundle": "flow"}], "is a workflow"),
        ([{"id": "a", "bundle": "greedy"}], "above the installed ceiling"),
        ([{"id": "a", "bundle": None, "role": "Wizard"}], "roles are off"),
        ([], "either agents or a reply"),
    ],
)
async def test_a_plan_that_breaks_a_rule_is_sent_back_whole(rig, model, steps, told):
    child = model.script(answer("Mended."))
    script = model.script(plan(*(task("x", child) | step for step in steps)), plan(task("a", child)))
    installs = [WORKER, workflow("async def run(input): pass"), agent(name="greedy", limits={"protocol_errors": 999})]
    run = await rig.start(parent(), script, installs=installs)
    assert told in script.results[0]
    assert (run.ending.answer, len(child.heard), run.ending.peaks["protocol_errors"]) == ("Mended.", 1, 1)


async def test_an_agent_s_own_limit_ends_that_agent_alone(rig, model):
    tight = agent(name="tight", limits={"mission_capability_calls": 1})
    reader, fine = model.script(look("a.txt"), look("b.txt")), model.script(look(), look("b.txt"), answer("Fine."))
    script = model.script(plan(task("a", reader, bundle="tight"), task("b", fine)))
    run = await rig.start(parent(), script, installs=[WORKER, tight])
    assert (run.ending.outcome, outcomes(run)) == ("ok", {"a": "limit", "b": "ok"})


async def test_the_run_s_limit_holds_for_all_agents_together(rig, model):
    steps = [task(name, model.script(look("a.txt"), look("b.txt"), hang())) for name in "ab"]
    run = await rig.start(parent(limits={"mission_capability_calls": 3}), model.script(plan(*steps)), installs=[WORKER])
    assert (run.ending.error["limit"], outcomes(run)) == ("mission_capability_calls", {"a": "limit", "b": "limit"})
    assert (len(run.of("tool_call")), len(run.of("limit_exceeded"))) == (3, 1)


async def test_an_invented_role_gets_the_read_tools_and_the_role_budget(rig, model):
    child = model.script(*(look(f"{name}.txt") for name in "abc"))
    script = model.script(plan({"id": "a", "role": "Counter", "task": child.cue}))
    run = await rig.start(parent(), script, parent=ParentOptions(dynamic_roles=True, role_max_steps=2))
    assert (outcomes(run), child.offered) == ({"a": "max_steps"}, READ_TOOLS)


async def test_a_private_agent_makes_the_run_private_from_the_plan_on(rig, model):
    secretive = agent(name="worker", events={"policy": "private"})
    run = await rig.start(parent(), model.script(plan(task("a", model.script(answer())))), installs=[secretive])
    assert (run.private, run.of("run_started")[0]["private"], run.of("plan")[0]["private"]) == (True, False, True)
