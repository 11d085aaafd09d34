import asyncio

import pytest

from runs.kernel.errors import Refusal
from runs.kernel.workspace import session_patch
from tests.support.model_server import Turn, answer, call, look
from tests.support.rig import PRICED, READ_TOOLS, agent, workflow
from tests.support.waiting import eventually

ASKS = {"tools": [*READ_TOOLS, "write_file", "edit_file"], "approve": ["write_file", "edit_file"]}


def write(path="new.txt", content="yes\n", **more):
    return call("write_file", {"path": path, "content": content}, **more)


async def allow_all(run):
    while (await run).pause:
        run.decide(run.open_approvals[0])
    return run


async def test_a_write_waits_with_its_diff_and_then_runs_once(rig, model):
    script = model.script(look(), write(), answer())
    run = await rig.start(agent(ASKS), script, read_only=False)
    [asked] = run.open_approvals
    assert run.pause.awaited == [asked.id] and "+yes" in asked.diff and not session_patch(rig.home, rig.session_id)
    await run.decide(asked)
    assert (run.ending.answer, len(script.heard)) == ("Done.", 3) and b"+yes" in session_patch(rig.home, rig.session_id)
    assert [event["seq"] for event in run.events] == list(range(1, len(run.events) + 1))
    once = "run_started", "agent_spawned", "approval_requested", "approval_decided", "agent_finished"
    assert [kind for kind in run.kinds if kind in once] == list(once)
    assert run.ending.usage["calls"] == {"llm_request": 3, "read_file": 1, "write_file": 1}
    assert [each["attempt"] for each in run.of("model_call")] == [1, 2, 3]


async def test_a_denial_goes_to_the_model_with_its_note(rig, model):
    script = model.script(write(), answer())
    run = await rig.start(agent(ASKS), script, read_only=False)
    await run.decide(run.open_approvals[0], False, note="Use the test folder.")
    assert "Use the test folder." in script.results[0] and not session_patch(rig.home, rig.session_id)


async def test_allowing_for_the_run_covers_that_tool_alone(rig, model):
    edit = call("edit_file", {"path": "1.txt", "old": "yes", "new": "no"})
    run = await rig.start(agent(ASKS), model.script(write("1.txt"), write("2.txt"), edit, answer()), read_only=False)
    await run.decide(run.open_approvals[0], for_run=True)
    assert [each.tool for each in run.approvals.values()] == ["write_file", "edit_file"]


async def test_a_call_that_would_fail_troubles_nobody(rig, model):
    script = model.script(call("edit_file", {"path": "a.txt", "old": "absent", "new": "x"}), answer())
    run = await rig.start(agent(ASKS), script, read_only=False)
    assert (run.ending.outcome, run.approvals) == ("ok", {}) and script.results[0].startswith("Error")


@pytest.mark.parametrize(
    ("manifest", "each", "code"),
    [
        ({"runtime": {"max_steps": 3}}, {}, "guardrail/max_steps"),
        ({"budget": {"tokens": 100}}, {}, "guardrail/token_budget"),
        ({"budget": {"wall_seconds": 1}}, {"delay": 0.3}, "run/wall_budget"),
        ({"limits": {"mission_capability_calls": 3}}, {}, "run/limit_exceeded"),
        ({"limits": {"llm_cost_microusd": 70_000}}, {"usage": (100, 1000)}, "run/limit_exceeded"),
    ],
)
async def test_a_wait_renews_no_budget(rig, model, manifest, each, code):
    rig.configure({"llm_cost_microusd": 10**6}, **PRICED)
    script = model.script(*(write(f"{n}.txt", **each) for n in range(8)), answer())
    bundle = agent(**manifest | {"runtime": ASKS | {"wrap_up": False} | manifest.get("runtime", {})})
    run = await allow_all(rig.start(bundle, script, read_only=False))
    assert run.ending.error["code"] == code and len(script.heard) <= 4


async def test_no_clock_runs_while_it_waits(rig, model):
    run = await rig.start(agent(ASKS, budget={"wall_seconds": 1}), model.script(write(), answer()), read_only=False)
    await asyncio.sleep(1.1)
    assert (await run.decide(run.open_approvals[0])).ending.outcome == "ok"


async def test_the_loop_detector_counts_across_waits(rig, model):
    bundle = agent({"approve": ["read_file"], "may_repeat": ["read_file"]})
    run = await allow_all(rig.start(bundle, model.script(look()), read_only=False))
    assert (run.ending.error["code"], len(run.approvals)) == ("guardrail/loop", 2)


async def test_a_program_waits_in_the_middle(rig, model):
    code = "sizes = [len(write_file(name, 'yes')) for name in ('1.txt', '2.txt')]\nlen(sizes)"
    script = model.script(call("run_python", {"code": code}), answer())
    run = await allow_all(rig.start(agent(ASKS | {"code": True}), script, read_only=False))
    assert (script.results, len(run.approvals), len(run.of("evaluation"))) == (["2"], 2, 1)
    assert run.ending.usage["calls"] == {"llm_request": 2, "run_python": 1, "write_file": 2}
    assert run.ending.peaks["subordinate_evaluations"] == 1


async def test_other_agents_work_on_and_a_decision_reaches_a_run_that_has_not_paused(rig, model):
    waits, works = model.script(write(), answer("A.")), model.script(answer("B.", delay=1.5))
    plan = [{"id": id, "bundle": "reviewer", "task": script.cue} for id, script in {"a": waits, "b": works}.items()]
    script = model.script(Turn(calls=[("plan", {"reason": "Two.", "agents": plan})]), answer("Merged."))
    run = rig.start(agent(name="parent"), script, installs=[agent(ASKS)], read_only=False)
    await eventually(lambda: run.open_approvals)
    await run.decide(run.open_approvals[0])
    assert (run.ending.answer, len(works.heard)) == ("Merged.", 1)


async def test_an_agent_that_failed_before_a_wait_stays_failed(rig, model):
    waits, fails = model.script(write(), answer("A.")), model.script(look())
    plan = [{"id": id, "bundle": "reviewer", "task": script.cue} for id, script in {"a": waits, "b": fails}.items()]
    script = model.script(Turn(calls=[("plan", {"reason": "Two.", "agents": plan})]))
    run = await allow_all(rig.start(agent(name="parent"), script, installs=[agent(ASKS)], read_only=False))
    assert (run.ending.failed_agents, len(fails.heard), run.ending.trips) == (["b"], 3, ["guardrail/loop"])
    assert [run.kinds.count(kind) for kind in ("plan", "killed", "agent_spawned", "agent_finished")] == [1, 1, 3, 3]


async def test_a_diff_that_has_changed_since_it_was_allowed_is_shown_again(rig):
    source = 'async def run(input):\n    await pmap(lambda text: write_file("a.txt", text), ["one", "two"])'
    flow = workflow(source, workflow={"tools": ["write_file"]})
    run = await rig.start(flow, read_only=False, approve=("write_file",))
    first, second = run.open_approvals
    await run.decide(first)
    await run.decide(second)
    [again] = run.open_approvals
    replaced, kept = f"-{first.args['content']}", f"+{second.args['content']}"  # Either branch may ask first.
    assert again.args == second.args and replaced in again.diff and replaced not in second.diff
    assert (await run.decide(again)).ending.outcome == "ok"
    assert kept.encode() in session_patch(rig.home, rig.session_id)


def test_a_misspelt_tool_is_refused_since_the_real_one_would_run_unasked(rig):
    with pytest.raises(Refusal, match="did you mean execute"):
        rig.terms(agent({"approve": ["exeucte"]}))
