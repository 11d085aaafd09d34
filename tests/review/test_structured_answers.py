import json

import pytest

from runs.config.bundles import SHIPPED_FOLDER
from runs.kernel.documents.bundle import load_bundle, load_folder
from runs.kernel.errors import Refusal
from runs.kernel.workspace import WorkspaceSource
from tests.kernel.tool_servers.support import install, rough
from tests.kernel.workspace.desk import needs_git
from tests.review.changes import finding, pull_request, review
from tests.support.model_server import answer, call, look
from tests.support.rig import PRICED, agent, agent_files, workflow, workflow_files

COUNT = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
PR_REVIEWER = load_folder(SHIPPED_FOLDER / "pr-reviewer")
GOOD, BAD = answer('Here:\n```json\n{"count": 3}\n```'), answer('{"count": "many"}')


def structured(runtime=None, schema=COUNT, **manifest):
    return load_bundle(agent_files(runtime, **manifest) | {"output_schema.json": json.dumps(schema)}, "counter")


def finder(runtime=None, **manifest):
    return structured(runtime, json.loads(PR_REVIEWER.files["output_schema.json"]), **manifest)


def faults(run):
    return [event["fault"] for event in run.of("guardrail") if event["action"] == "sent_back"]


async def test_an_answer_that_does_not_fit_is_sent_back_with_its_fault(rig, model):
    script = model.script(answer("Three."), BAD, GOOD)
    run = await rig.start(structured(), script)
    assert run.ending.result == json.loads(run.ending.answer) == {"count": 3}
    messages = script.heard[-1].body["messages"]
    assert '"required":["count"]' in messages[0]["content"]
    assert [each["role"] for each in messages[1:]] == ["user", "assistant", "user", "assistant", "user"]
    assert "not JSON" in messages[3]["content"]
    assert "count: 'many' is not of type" in messages[5]["content"]
    assert run.drafts == []


async def test_bad_answers_count_as_protocol_errors_and_continue_does_not_count_them_again(rig, model):
    script = model.script(BAD, BAD, BAD, GOOD)
    run = await rig.start(structured(limits={"protocol_errors": 2}), script)
    assert (run.ending.error["limit"], run.ending.result) == ("protocol_errors", None)
    later = await run.continued()
    assert (later.ending.result, faults(later), len(script.heard)) == ({"count": 3}, [], 4)


async def test_a_wait_for_a_person_forgets_nothing_and_repeats_nothing(rig, model):
    unseen, seen = finding(file="c.txt", line=2), finding(file="a.txt", line=2)
    script = model.script(look("a.txt"), review(unseen), call("list_files"), review(seen))
    run = await rig.start(finder({"approve": ["list_files"]}, limits={"protocol_errors": 1}), script)
    await run.decide(run.open_approvals[0])
    assert run.ending.result["findings"] == [seen]
    assert len(faults(run)) == 1
    assert sum("not accepted" in message.text for message in run.conversation) == 1


async def test_a_partial_answer_is_still_json_and_stays_partial_once_corrected(rig, model):
    heavy = {"usage": (3000, 10)}
    script = model.script(look(**heavy), BAD, GOOD, answer('{"count": 9}'))
    run = await rig.start(structured(budget={"tokens": 9000}), script)
    assert (run.ending.result, run.ending.partial) == ({"count": 3}, "tokens")
    later = await run.continued()
    assert (later.ending.result, later.ending.partial) == ({"count": 9}, None)


@needs_git
async def test_a_finding_must_be_about_a_line_that_was_shown(rig, model):
    source = WorkspaceSource(str(pull_request(rig.workspace)), rig.home, "one", base="main")
    good = [finding(), finding(file="./app.py", line=2), finding(file="b.txt", line=3), finding(file="c.txt", line=1)]
    script = model.script(
        call("read_diff"),
        review(*good, finding(line=41)),
        call("read_file", {"path": "/workspace/app.py", "end": 2}),
        call("search", {"pattern": "file b"}),
        look("src/c.txt"),
        review(*good),
    )
    run = await rig.start(PR_REVIEWER, script, source=source, has_base=True)
    [fault] = faults(run)
    assert "findings.0" not in fault
    assert all(words in fault for words in ("line 2 of", "called b.txt", "called c.txt", "line 41 of"))
    assert run.ending.result["findings"] == good


async def test_a_later_message_may_cite_what_an_earlier_one_read(rig, model):
    first = await rig.start(finder(), model.script(look("a.txt"), review()))
    second = await rig.start(finder(), model.script(review(finding(file="a.txt"))), history=first.session)
    assert (second.ending.outcome, faults(second)) == ("ok", [])


async def test_a_read_with_an_invented_argument_counts_as_seen(rig, model):
    script = model.script(call("read_file", {"path": "a.txt", "numbered": True}), review(finding(file="a.txt")))
    run = await rig.start(finder(), script)
    assert (run.ending.outcome, faults(run)) == ("ok", [])


async def test_findings_are_not_held_to_lines_where_planter_cannot_tell_what_was_seen(rig, model):
    run = await rig.start(finder({"tools": []}), model.script(review(finding())))
    assert run.ending.result["findings"] == [finding()]


async def test_a_workflow_gets_an_agent_s_object_and_is_held_to_its_own_schema(rig, model):
    source = "async def run(input):\n    return {'count': (await agent('counter', input['text']))['count'] / 2}\n"
    run = await rig.start(workflow(source), model.script(GOOD), installs=[structured()])
    assert run.ending.result == {"count": 1.5}
    held = load_bundle(workflow_files(source) | {"output_schema.json": json.dumps(COUNT)}, "flow")
    run = await rig.start(held, model.script(GOOD), installs=[structured()])
    assert run.ending.error["code"] == "workflow/invalid_output"


async def test_no_run_starts_with_a_broken_schema_or_without_a_base(rig):
    with pytest.raises(Refusal, match=r"output_schema\.json: type"):
        rig.terms(structured(schema={"type": "thing"}))
    with pytest.raises(Refusal, match="requires read_diff, but this session names no base"):
        rig.terms(PR_REVIEWER)


async def test_a_tool_server_s_read_diff_keeps_its_name_and_needs_no_base(rig, model):
    install(rig, rough(), {"act": {"effect": "read", "as": "read_diff"}})
    script = model.script(call("read_diff"), review(finding(file="elsewhere.py")))
    run = await rig.start(finder({"tools": ["read_diff"], "require_tool": "read_diff"}), script, has_workspace=False)
    assert (run.ending.outcome, faults(run)) == ("ok", [])


async def test_a_cap_on_cost_lets_no_unpriced_model_through(rig, model):
    caps = {"llm_cost_microusd": 500_000}
    with pytest.raises(Refusal, match="has no tariff"):
        rig.terms(agent(), caps=caps)
    rig.configure(install={"free": {"source": "llm", "model": "openai-compat:x", "base_url": model.url}}, **PRICED)
    script = model.script(answer())
    run = await rig.start(workflow("async def run(input):\n    await llm(input['text'], 'free')\n"), script, caps=caps)
    assert "free has no tariff" in run.ending.error["message"]
    assert script.heard == []
