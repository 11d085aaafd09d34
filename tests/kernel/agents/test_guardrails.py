import json

import pytest

from runs.kernel.agents.guardrails import STALLED
from runs.kernel.errors import Refusal, Stop
from tests.support.model_server import Turn, answer, call, failure, hang, look
from tests.support.rig import KEY, READ_TOOLS, agent
from tests.support.waiting import eventually

STRICT = {"require_tool": "read_file"}


async def test_an_agent_reads_then_answers(rig, model):
    script = model.script(look("c.txt"), answer("All is well."))
    run = await rig.start(agent(STRICT), script)
    assert (run.ending.outcome, run.ending.answer) == ("ok", "All is well.")
    assert "This is file c." in script.results[0]
    assert run.kinds == [
        *["run_started", "agent_spawned", "model_call", "model_result", "tool_call", "tool_result"],
        *["model_call", "model_result", "agent_finished", "assistant_message", "run_stopped"],
    ]
    assert run.ending.usage["calls"] == {"llm_request": 2, "read_file": 1}


async def test_an_unread_answer_is_shown_nowhere_but_in_the_guardrail_event(rig, model):
    chatty_call = Turn("It is surely fine.", [("read_file", {"path": "a.txt"})])
    script = model.script(answer("It is surely fine."), chatty_call, answer("Now I know."))
    run = await rig.start(agent(STRICT), script)
    assert [event["kind"] for event in run.events if "surely fine" in json.dumps(event)] == ["guardrail"]
    assert "".join(draft.text for draft in run.drafts) == "Now I know."
    assert "surely fine" not in repr(run.conversation) + json.dumps(script.heard[-1].body)


async def test_a_second_unread_answer_ends_the_run(rig, model):
    run = await rig.start(agent(STRICT), model.script(look("missing.txt"), answer("One."), answer("Two.")))
    assert [(each["action"], each["withheld_answer"]) for each in run.of("guardrail")] == [
        ("reprompt", "One."),
        ("refused", "Two."),
    ]
    assert (run.ending.outcome, run.ending.answer, run.drafts) == ("error", None, [])
    assert "planter models doctor" in run.ending.error["hint"]


async def test_each_message_needs_its_own_read(rig, model):
    first = await rig.start(agent(STRICT), model.script(look(), answer()))
    second = await rig.start(agent(STRICT), model.script(answer()), history=first.session)
    assert second.ending.error["code"] == "guardrail/required_tool"


async def test_a_write_is_neither_offered_nor_run_while_read_only(rig, model):
    script = model.script(call("write_file", {"path": "a.txt", "content": "x"}), answer())
    run = await rig.start(agent({"tools": [*READ_TOOLS, "write_file", "execute"]}), script)
    assert script.offered == READ_TOOLS
    assert "read-only" in script.results[0]
    assert (rig.workspace / "a.txt").read_text().startswith("This is file a.")
    assert run.of("agent_spawned")[0]["read_only"] is True


@pytest.mark.parametrize(
    "required, options, reason",
    [("write_file", {}, "read-only"), ("read_file", {"has_workspace": False}, "no workspace")],
)
async def test_a_required_tool_that_cannot_work_is_refused_at_the_start(rig, required, options, reason):
    with pytest.raises(Refusal, match=reason):
        rig.terms(agent({"tools": [required], "require_tool": required}), **options)


async def test_a_write_is_on_record_before_it_happens(rig, model):
    run = rig.start(
        agent({"tools": ["write_file"]}),
        model.script(call("write_file", {"path": "n", "content": "x"}), answer()),
        read_only=False,
    )
    commit, last_kinds = run.commit, []

    async def watched_commit(attempt):
        last_kinds.append((run.kinds[-1], list(rig.home.rglob("n"))))
        await commit()

    run.commit = watched_commit
    await run
    assert ("tool_call", []) in last_kinds
    assert list(rig.home.rglob("n"))


async def test_nothing_of_a_reply_over_the_token_budget_is_run_or_kept(rig, model):
    greedy = Turn("Too much.", [("read_file", {"path": "b.txt"})], usage=(900, 200))
    run = await rig.start(agent(budget={"tokens": 1000}), model.script(look(), greedy))
    assert (run.ending.outcome, run.of("killed")[0]["reason"]) == ("killed", "token_budget")
    assert len(run.of("tool_call")) == 1
    assert "Too much." not in json.dumps(run.events) + repr(run.conversation)


async def test_tokens_are_estimated_and_marked_when_the_server_reports_none(rig, model):
    run = await rig.start(agent(), model.script(answer(usage=None)))
    assert run.of("model_result")[0]["estimated"] is True
    assert run.ending.usage["tokens_estimated"] and run.ending.usage["prompt_tokens"] > 50


async def test_the_wall_budget_hangs_up_on_the_model(rig, model):
    await rig.start(agent(), model.script(answer()))  # Loads the client, which is no part of what is tested.
    script = model.script(hang())
    run = await rig.start(agent(budget={"wall_seconds": 0.5}), script)
    assert (run.ending.outcome, run.of("agent_finished")[0]["outcome"]) == ("wall_budget", "wall_budget")
    await eventually(lambda: script.heard[0].hung_up_at)


async def test_a_ceiling_below_the_wall_budget_ends_the_run_as_a_limit(rig, model):
    rig.configure({"workflow_timeout_ms": 200})
    run = await rig.start(agent(budget={"wall_seconds": 60}), model.script(hang()))
    assert (run.ending.outcome, run.ending.error["limit"]) == ("limit", "workflow_timeout_ms")


async def test_no_call_is_made_past_the_last_step(rig, model):
    script = model.script(*(look(f"{name}.txt") for name in "abcde"))
    run = await rig.start(agent({"max_steps": 2}), script)
    assert (run.ending.outcome, len(script.heard)) == ("max_steps", 2)


async def test_equal_calls_are_compared_as_parsed_values_with_defaults(rig, model):
    spellings = ["", '{ "depth": 2 }', '{"depth": 2, "path": "."}']
    script = model.script(
        call("list_files", spellings[0]), look(), *(call("list_files", text) for text in spellings[1:])
    )
    run = await rig.start(agent(), script)
    assert (run.ending.outcome, run.of("killed")[0]["reason"], len(run.of("tool_call"))) == ("killed", "loop", 3)
    assert ["third" in result for result in script.results] == [False, False, True]


@pytest.mark.parametrize(
    "again, is_asked",
    [(["a.txt"], True), (["a.txt", "b.txt"], False), (["b.txt"], False)],
    ids=["only a repeat", "a repeat and news", "only news"],
)
async def test_a_step_that_learns_nothing_is_followed_by_a_question(rig, model, again, is_asked):
    second = Turn(calls=[("read_file", {"path": path}) for path in again])
    script = model.script(look("a.txt"), second, answer())
    assert (await rig.start(agent(), script)).ending.outcome == "ok"
    last = script.heard[2].body["messages"][-1]
    assert (last == {"role": "user", "content": STALLED}) == is_asked


async def test_one_that_stalls_before_it_has_read_is_sent_to_read(rig, model):
    script = model.script(call("list_files", {}), call("list_files", {}), look(), answer())
    run = await rig.start(agent({"require_tool": "read_file"}), script)
    assert (run.ending.outcome, run.ending.withheld) == ("ok", 0)
    assert script.heard[2].body["messages"][-1]["content"].endswith("a different call now, of read_file.")
    assert script.heard[2].body["tool_choice"]["function"]["name"] == "read_file"


async def test_a_continued_run_is_not_asked_that_question_again(rig, model):
    script = model.script(look("a.txt"), look("a.txt"), hang(), answer())
    run = rig.start(agent(), script)
    await eventually(lambda: len(script.heard) == 3)
    run.run.stop(Stop.requested("ada"))
    assert (await (await run).continued()).ending.outcome == "ok"
    assert script.heard[3].body["messages"] == script.heard[2].body["messages"]


@pytest.mark.parametrize(
    "tool, arguments, told",
    [
        ("read_fil", {"path": "a.txt"}, "did you mean read_file"),
        ("read_file", '{"path": "a.t', "one complete JSON object"),
        ("read_file", "[" * 5000, "one complete JSON object"),
        ("read_file", '{"path": ' + "[" * 300 + "]" * 300 + "}", "one complete JSON object"),
        ("read_file", {"start": 1}, "path"),
        ("read_file", {"paht": "a.txt"}, "did you mean path"),
    ],
    ids=["unknown tool", "cut off", "endless nesting", "deep nesting", "missing argument", "misspelt argument"],
)
async def test_an_unusable_call_is_explained_and_counted(rig, model, tool, arguments, told):
    script = model.script(call(tool, arguments), answer())
    run = await rig.start(agent(), script)
    assert told in script.results[0]
    assert (run.ending.outcome, run.ending.peaks["protocol_errors"]) == ("ok", 1)
    assert run.ending.usage["calls"] == {"llm_request": 2}


async def test_an_invented_argument_is_left_out_of_a_read_but_stops_a_write(rig, model):
    writing = call("write_file", {"path": "new.txt", "content": "More.", "append": True})
    script = model.script(call("read_file", {"path": "a.txt", "line": 1}), writing, answer())
    await rig.start(agent({"tools": ["read_file", "write_file"]}), script, read_only=False)
    assert script.results[0].startswith("1\t") and "read_file has no line, so that was left out" in script.results[0]
    assert "was not run. append: unknown key" in script.results[1]


async def test_a_kill_hangs_up_and_names_who_asked(rig, model):
    script = model.script(look(), hang())
    run = rig.start(agent(), script)
    await eventually(lambda: len(script.heard) == 2)
    assert run.run.stop(Stop.requested("ada"))
    await run
    assert [(each["reason"], each["by"]) for each in run.of("killed")] == [("requested", "ada")]
    assert (run.ending.outcome, run.ending.usage["prompt_tokens"]) == ("killed", 30)
    assert not run.run.stop(Stop.requested("again"))
    await eventually(lambda: script.heard[1].hung_up_at)


async def test_a_run_killed_before_it_begins_still_starts_and_ends_on_record(rig, model):
    script = model.script(answer())
    run = rig.start(agent(), script)
    run.run.stop(Stop.requested("ada"))
    assert ((await run).kinds, script.heard) == (["run_started", "killed", "run_error", "run_stopped"], [])


async def test_after_a_stop_every_call_in_the_conversation_has_a_result(rig, model):
    same = ("read_file", {"path": "a.txt"})
    run = await rig.start(agent(), model.script(Turn(calls=[same, same, same, ("list_files", {})])))
    conversation = (await rig.start(agent(), model.script(answer()), history=run.session)).conversation[:-2]
    assert [m.call_id for m in conversation if m.role == "tool"] == [c.id for m in conversation for c in m.calls]
    assert conversation[-1].role == "assistant"


async def test_a_passing_fault_is_tried_three_times_in_all(rig, model):
    script = model.script(failure(503, {"error": {"message": "Busy"}}, retry_after="0"))
    run = await rig.start(agent(), script)
    assert [each["will_retry"] for each in run.of("model_error")] == [True, True, False]
    assert (run.ending.outcome, len(script.heard), bool(run.ending.error["hint"])) == ("error", 3, True)


async def test_a_host_credential_is_in_no_event_wherever_it_came_from(rig, model, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", 'an-unused-"secret"')
    rig.configure(credentials={"other": {"env": "OTHER_KEY"}})
    (rig.workspace / "a.txt").write_text(f'{KEY} and an-unused-"secret"')
    script = model.script(look(), call("search", {"pattern": KEY}), answer(f"It is {KEY}."))
    run = await rig.start(agent(), f"{script.cue} {KEY}")
    everything = json.dumps([run.events, run.ending.answer])
    assert KEY not in everything and "an-unused" not in everything
    assert run.ending.answer == "It is [redacted]."


async def test_an_unset_credential_names_its_variable(rig, model):
    rig.configure(credentials={"key": {"env": "NO_SUCH_KEY_VARIABLE"}})
    script = model.script(answer())
    run = await rig.start(agent(), script)
    assert "NO_SUCH_KEY_VARIABLE" in run.ending.error["hint"]
    assert script.heard == []


async def test_a_credential_that_looks_like_json_s_own_text_breaks_no_event(rig, model):
    rig.configure(credentials={"digits": {"literal": "1234567"}, "word": {"literal": "message"}})
    run = await rig.start(agent(budget={"tokens": 1234567}), f"{model.script(answer()).cue} 1234567")
    assert run.of("run_started")[0]["message"].endswith(" [redacted]")
    assert run.of("agent_spawned")[0]["budget"]["tokens"] == 1234567
