import json

import pytest

from tests.support.model_server import Turn, answer, call, look
from tests.support.rig import PRICED, agent


def obedient(**each):
    """It goes on searching until it is told to answer."""

    def reply(body):
        if "Answer now" in (body["messages"][-1]["content"] or ""):
            return answer("So far.", **each)
        return call("search", {"pattern": f"x{len(body['messages'])}"}, **each)

    return reply


@pytest.mark.parametrize(
    ("setting", "manifest", "each"),
    [
        ("max_steps", {"runtime": {"max_steps": 4}}, {}),
        ("workflow_capability_calls", {"limits": {"workflow_capability_calls": 3}}, {}),
        ("tokens", {"budget": {"tokens": 10_000}}, {"usage": (1500, 100)}),
        ("wall_seconds", {"budget": {"wall_seconds": 4}}, {"delay": 0.6}),
        ("llm_cost_microusd", {"limits": {"llm_cost_microusd": 60_000}}, {"usage": (1000, 200)}),
        ("llm_total_tokens", {"limits": {"llm_total_tokens": 12_000}}, {"usage": (1000, 200)}),
    ],
)
async def test_an_agent_near_a_limit_answers_with_what_it_has(rig, model, setting, manifest, each):
    rig.configure({"llm_cost_microusd": 10**6, "llm_total_tokens": 10**6}, **PRICED)
    script = model.script(obedient(**each))
    run = await rig.start(agent(**manifest), script)
    assert (run.ending.outcome, run.ending.partial) == ("ok", setting) and len(script.heard) >= 3
    assert run.ending.answer.startswith("So far.") and setting in run.ending.answer.splitlines()[-1]
    assert run.of("guardrail") == [{"action": "wrap_up", "ran_out": setting}]


async def test_a_model_that_goes_on_calling_meets_the_limit(rig, model):
    run = await rig.start(agent({"max_steps": 3}), model.script(look("a.txt"), look("b.txt"), look("c.txt")))
    assert (run.ending.outcome, run.ending.partial, len(run.of("tool_result"))) == ("max_steps", None, 3)


@pytest.mark.parametrize("runtime", [{"max_steps": 1}, {"max_steps": 2, "wrap_up": False}])
async def test_there_is_none_at_the_first_step_or_when_it_is_off(rig, model, runtime):
    run = await rig.start(agent(runtime), model.script(obedient()))
    assert (run.ending.outcome, run.of("guardrail")) == ("max_steps", [])


async def test_an_agent_that_has_not_read_is_not_told_to_answer(rig, model):
    run = await rig.start(agent({"max_steps": 3, "require_tool": "read_file"}), model.script(obedient()))
    assert (run.ending.outcome, run.of("guardrail")) == ("max_steps", [])


async def test_a_planned_agent_s_wrap_up_makes_the_run_partial(rig, model):
    short, whole = model.script(obedient()), model.script(answer("All."))
    plan = [{"id": id, "bundle": "reviewer", "task": script.cue} for id, script in {"a": short, "b": whole}.items()]
    script = model.script(Turn(calls=[("plan", {"reason": "Two.", "agents": plan})]), answer("Merged."))
    run = await rig.start(agent(name="parent"), script, installs=[agent({"max_steps": 2})])
    assert run.ending.partial == "max_steps" and run.ending.answer.startswith("Merged.\n\n[This answer is partial")
    assert "So far." in json.dumps(script.heard[-1].body)
