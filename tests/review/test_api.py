from datetime import UTC, datetime

from tests.kernel.workspace.desk import git, needs_git
from tests.review.changes import finding, pull_request, review
from tests.support.model_server import answer, call
from tests.support.rig import PRICED


def test_wait_replies_with_the_finished_run_and_so_does_a_repeat(tenant, model):
    bundle, script, key = tenant.agent(), model.script(answer("Ready.", delay=0.05)), {"idempotency-key": "once"}
    run = tenant.post_run(bundle, script, key, wait=True)
    assert (run.status_code, run.json()["answer"]) == (200, "Ready.")
    assert tenant.post_run(bundle, script, key, wait=True).json() == run.json()
    messages = f"{tenant.path}/sessions/{run.json()['session_id']}/messages"
    later = tenant.api.post(messages, json={"text": model.script(answer("Again.")).cue, "wait": True})
    assert later.json()["answer"] == "Again."
    assert tenant.post_run(bundle, script, wait=True, stream=True).status_code == 422


def test_limits_only_lower_and_hold_for_one_run(planter, tenant, model):
    planter.configure(**PRICED)
    bundle, script = tenant.agent(), model.script(answer())
    for limits in {"protocol_errors": 500}, {"protocol_erors": 1}, {"llm_cost_microusd": 0}:
        assert tenant.post_run(bundle, script, limits=limits).status_code == 422
    run = tenant.post_run(bundle, script, limits={"llm_cost_microusd": 100}, wait=True).json()
    assert (run["error"]["limit"], run["limits"]["llm_cost_microusd"], script.heard) == ("llm_cost_microusd", 100, [])
    later = tenant.api.post(f"{tenant.path}/runs/{run['run_id']}/continue", json={"wait": True}).json()
    assert (later["outcome"], later["limits"]["llm_cost_microusd"]) == ("ok", None)


@needs_git
def test_a_continued_review_keeps_its_ref_and_base(planter, tenant, model):
    git(pull_request(tenant.workspace), "switch", "-q", "main")
    planter.admin.post(f"{tenant.path}/workspaces", json={"name": "url", "git": f"file://{tenant.workspace}"})
    tenant.api.post(f"{tenant.path}/installs", json={"bundle": "pr-reviewer"}).raise_for_status()
    script = model.script(call("list_files"), call("read_diff"), review(finding()))
    assert "is a folder" in tenant.post_run("pr-reviewer", script, ref="topic", base="main").text
    assert "names no base" in tenant.post_run("pr-reviewer", script).text
    options = {"workspace": "url", "ref": "topic", "base": "main", "limits": {"workflow_capability_calls": 1}}
    run = tenant.post_run("pr-reviewer", script, wait=True, **options).json()
    assert run["outcome"] == "limit"
    later = tenant.api.post(f"{tenant.path}/runs/{run['run_id']}/continue", json={"wait": True}).json()
    assert later["result"]["findings"] == [finding()]


def test_a_run_list_is_filtered_and_refuses_what_it_does_not_understand(tenant, model):
    one, other = tenant.agent(), tenant.agent()
    first = tenant.post_run(one, model.script(answer()), wait=True).json()["run_id"]
    between = datetime.now(UTC).isoformat()
    second = tenant.post_run(other, model.script(answer()), limits={"terminal_result_bytes": 1}, wait=True).json()[
        "run_id"
    ]

    def listed(**query):
        return [run["run_id"] for run in tenant.api.get(f"{tenant.path}/runs", params=query).json()["runs"]]

    assert listed(bundle=one) == listed(outcome="ok") == listed(until=between) == [first]
    assert listed(outcome="limit", since="2020-01-01") == listed(since=between) == [second]
    for query in "bundel=x", "outcome=fine", "since=yesterday", "until=2027-13-01", "bundle=a&bundle=b", "limit=0":
        refused = tenant.api.get(f"{tenant.path}/runs?{query}")
        assert refused.status_code == 422
        assert query.partition("=")[0] in refused.json()["error"]["message"]
