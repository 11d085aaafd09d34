"""A stopped run's work is run again on its transcript."""

import asyncio
import json
import random

import pytest

from runs.kernel.agents.wrap_up import GO_ON
from runs.kernel.errors import Stop
from runs.kernel.gate.tool_call import UNKNOWN
from runs.kernel.record.past import Past
from runs.kernel.workspace import session_patch
from tests.kernel.workspace.desk import needs_sandbox
from tests.support.model_server import Turn, answer, call, failure, hang, look
from tests.support.rig import READ_TOOLS, Record, agent, workflow
from tests.support.waiting import eventually

DOWN = failure(401, {"error": {"message": "Invalid API key"}})


def by_step(*turns):
    """It goes by the conversation, as a real model does, so a request that is sent again gets the same reply."""
    return lambda body: turns[sum(message["role"] == "assistant" for message in body["messages"])]


def echo(body):
    prompt = body["messages"][-1]["content"]
    return answer(prompt.split()[0].upper(), delay=0.15 if prompt.startswith("slow") else 0)


async def test_only_what_is_left_is_sent_and_counted(rig, model):
    script = model.script(by_step(look("a.txt"), look("b.txt"), look("c.txt"), answer()))
    first = await rig.start(agent({"max_steps": 2, "wrap_up": False, "require_tool": "read_file"}), script)
    (rig.workspace / "a.txt").unlink()
    second = await first.continued()
    assert (first.ending.outcome, second.ending.answer, len(script.heard)) == ("max_steps", "Done.", 4)
    assert second.ending.usage["calls"] == {"llm_request": 2, "read_file": 1}
    assert "This is file a." in script.results[0]
    assert [message.role for message in second.conversation] == ["user", *["assistant", "tool"] * 3, "assistant"]


async def test_a_partial_answer_is_taken_further(rig, model):
    script = model.script(look("a.txt"), answer("Half."), look("b.txt"), answer("Half again."), answer("All."))
    first = await rig.start(agent({"max_steps": 2}), script)
    second = await first.continued()
    third = await second.continued()
    assert [run.ending.partial for run in (first, second, third)] == ["max_steps", "max_steps", None]
    assert (third.ending.answer, script.heard[-1].body["messages"][-1]["content"]) == ("All.", GO_ON)


async def test_the_reply_that_passed_the_token_budget_is_not_paid_for_twice(rig, model):
    script = model.script(look(), answer("Too much.", usage=(30_000, 10)))
    second = await (await rig.start(agent({"wrap_up": False}), script)).continued()
    assert (second.ending.answer, len(script.heard), second.conversation[-1].text) == ("Too much.", 2, "Too much.")


async def test_the_guardrails_remember(rig, model):
    script = model.script(answer("A guess."), look(), look(), DOWN, look())
    first = await rig.start(agent({"require_tool": "read_file"}), script)
    second = await first.continued()
    assert (second.ending.error["code"], second.of("guardrail"), second.of("tool_call")) == ("guardrail/loop", [], [])


@needs_sandbox
async def test_a_write_whose_result_is_unknown_is_not_repeated(rig, model):
    script = model.script(call("execute", {"argv": ["sh", "-c", "echo once >> log.txt; sleep 60"]}), answer())
    first = rig.start(agent({"tools": ["execute"]}), script, read_only=False)
    await eventually(lambda: list(rig.home.rglob("log.txt")))
    first.run.stop(Stop.requested("a person"))
    second = await (await first).continued()
    assert (second.ending.outcome, script.results) == ("ok", [f"Error: {UNKNOWN}"])
    assert session_patch(rig.home, rig.session_id).count(b"+once") == 1


async def test_a_program_s_definitions_come_back_without_its_calls(rig, model):
    define, use = "text = read_file('a.txt')", "len(text.splitlines())"
    script = model.script(
        *(call("run_python", {"code": c}) for c in (define, "1 / 0")), DOWN, call("run_python", {"code": use}), answer()
    )
    first = await rig.start(agent({"code": True, "require_tool": "read_file"}), script)
    (rig.workspace / "a.txt").unlink()
    second = await first.continued()
    assert (second.ending.outcome, script.results[-1]) == ("ok", "20")
    assert second.ending.usage["calls"] == {"llm_request": 2, "run_python": 1} and len(second.of("evaluation")) == 1


async def test_planned_agents_go_on_where_each_stopped(rig, model):
    done, stuck = model.script(look(), answer("A.")), model.script(look(), hang(), answer("B."))
    plan = [{"id": id, "bundle": "reviewer", "task": script.cue} for id, script in {"a": done, "b": stuck}.items()]
    script = model.script(Turn(calls=[("plan", {"reason": "Two.", "agents": plan})]), answer("Merged."))
    first = rig.start(agent(name="parent"), script, installs=[agent()])
    await eventually(lambda: len(stuck.heard) == 2 and first.of("agent_finished"))
    first.run.stop(Stop.requested("a person"))
    second = await (await first).continued()
    assert (second.ending.answer, [len(each.heard) for each in (done, stuck, script)]) == ("Merged.", [2, 3, 2])
    assert second.ending.usage["calls"] == {"llm_request": 2}


async def test_parallel_results_come_back_in_the_order_in_which_they_first_came(rig, model):
    script = model.script(echo)
    source = f"""
async def run(input):
    found = []
    async def one(word):
        found.append(await llm(word + " {script.cue}"))
    await pmap(one, ["slow", "quick"])
    return await llm("-".join(found) + " {script.cue}") + await llm("end {script.cue}")
"""
    first = await rig.start(workflow(source, limits={"workflow_capability_calls": 3}))
    second = await first.continued()
    assert (first.ending.outcome, second.ending.result, len(script.heard)) == ("limit", "QUICK-SLOWEND", 4)


async def test_a_failed_call_is_tried_again_even_if_the_workflow_caught_it(rig, model):
    flaky, other = model.script(DOWN, answer("Up.")), model.script(answer("Fallback."))
    source = f"""
async def run(input):
    try:
        return await llm("{flaky.cue}")
    except RuntimeError:
        raise RuntimeError(await llm("{other.cue}"))
"""
    second = await (await rig.start(workflow(source))).continued()
    assert (second.ending.result, len(other.heard)) == ("Up.", 1)


@pytest.mark.parametrize(
    "body",
    [
        "await llm(str(random.random()))",
        "await evaluate('import random\\nsearch(str(random.random()))')",
    ],
)
async def test_a_program_that_asks_for_something_else_is_stopped_and_sends_nothing(rig, model, body):
    script = model.script(answer(), hang()) if "llm" in body else model.script(hang())
    source = f"import random\nasync def run(input):\n    {body}\n    await llm('Hang.')"
    first = rig.start(workflow(source, runtime={"tools": READ_TOOLS}))
    await eventually(lambda: len(script.heard) == len(script.turns))
    first.run.stop(Stop.requested("a person"))
    second = await (await first).continued()
    assert (second.ending.error["code"], second.ending.usage["calls"]) == ("run/diverged", {})


class StoppedAt(Record):
    """Killed as it records its nth entry."""

    def __init__(self, spec, past, nth):
        self.nth = nth
        super().__init__(spec, past)

    def entry(self, entry):
        super().entry(entry)
        if entry.number == self.nth:
            self.run.stop(Stop.requested("a person"))


def seeded_job(chance, model):
    """An agent and parallel model calls under a workflow. Each edit can be made only once."""
    steps = [chance.choice(["read", "edit", "program"]) for _ in range(5)]
    turns = {
        "read": lambda n: look(f"{'abcde'[n]}.txt"),
        "edit": lambda n: call("edit_file", {"path": "log.txt", "old": "END", "new": f"step {n}\nEND"}),
        "program": lambda n: call("run_python", {"code": f"write_file('p{n}.txt', read_file('log.txt'))"}),
    }
    last = lambda body: answer(json.dumps([m["content"] for m in body["messages"] if m["role"] == "tool"]))  # noqa: E731
    play = by_step(*(turns[kind](n) for n, kind in enumerate(steps)), None)
    worker, echoes = model.script(lambda body: play(body) or last(body)), model.script(echo)
    source = f"""
async def run(input):
    said = await pcalls([lambda: agent("worker", "{worker.cue}"), lambda: pmap(shout, ["one", "two", "one"])])
    await write_file("out.txt", " ".join(said[1]))
    return said

async def shout(word):
    return await llm(word + " {echoes.cue}")
"""
    tools = [*READ_TOOLS, "edit_file", "write_file"]
    return workflow(source, workflow={"tools": ["write_file"]}), agent({"tools": tools, "code": True}, "worker")


@pytest.mark.parametrize("seed", range(3))
async def test_a_job_stopped_at_every_point_gives_the_same_answer_and_patch(rig, model, seed):
    (rig.workspace / "log.txt").write_text("END\n")
    flow, worker = seeded_job(random.Random(seed), model)

    async def outcome(stop_at):
        rig.session_id = f"{seed}-{stop_at}"
        spec = rig.spec(flow, installs=[worker], read_only=False)
        runs = [await StoppedAt(spec, Past(), stop_at)]
        if runs[0].ending.outcome != "ok":
            runs.append(await runs[0].continued())
        replies = sum(entry.kind == "reply" for entry in runs[-1].job)
        return runs[-1].ending.result, await asyncio.to_thread(session_patch, rig.home, rig.session_id), replies, runs

    *whole, (run,) = await outcome(0)
    assert whole[0][1] == ["ONE", "TWO", "ONE"] and b"out.txt" in whole[1]
    for stop_at in range(1, len(run.entries) + 1):
        *stopped, runs = await outcome(stop_at)
        if not any(result.get("unknown") for result in runs[-1].of("tool_result")):
            assert stopped == whole, stop_at
