import json
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.model_server import answer, call, hang, look
from tests.support.planter import streamed, unique
from tests.support.rig import KEY, PRICED, agent_files, host_document, workflow_files
from tests.support.waiting import wait_for


def refusal(response):
    return response.status_code, response.json()["error"]["code"]


def test_a_run_is_reported_whole(tenant, model):
    tenant.planter.configure({"llm_cost_microusd": 500_000}, **PRICED)
    run = tenant.start(tenant.agent(), model.script(look(), answer("Fine.")))
    record = run.ended()
    assert (record["outcome"], record["answer"], record["result"], record["error"]) == ("ok", "Fine.", None, None)
    assert record["usage"]["llm_budget"]["cost"] == {
        "limit": 500_000,
        "charged": 320,
        "remaining": 499_680,
        "state": "complete",
    }
    assert [(each["basis"], each["charged_microusd"]) for each in record["receipts"]] == [("measured", 160)] * 2
    assert tenant.api.get(f"{tenant.path}/runs").json()["runs"][0]["run_id"] == run.id


def test_seq_and_the_conversation_go_on_through_a_session(tenant, model):
    first = tenant.start(tenant.agent(), model.script(look(), answer("It is about a.")))
    later = model.script(answer())
    second = first.then(later)
    second.ended()
    events = second.events()
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert [event["run_id"] for event in events if event["kind"] == "run_stopped"] == [first.id, second.id]
    assert [m["role"] for m in later.heard[0].body["messages"]] == [
        "system",
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
    ]


def test_of_many_messages_at_once_one_starts_a_run(tenant, model):
    session = tenant.api.post(f"{tenant.path}/sessions", json={"bundle": tenant.agent()}).json()["session_id"]
    body, path = {"text": model.script(hang()).cue}, f"{tenant.path}/sessions/{session}"
    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(lambda _: tenant.api.post(f"{path}/messages", json=body).status_code, range(8)))
    assert sorted(statuses) == [202] + [409] * 7
    assert tenant.api.post(f"{path}/kill").json() == {"killed": True}


def test_a_repeated_request_runs_once(tenant, model):
    bundle, script, key = tenant.agent(), model.script(answer(delay=0.2)), {"idempotency-key": "once"}
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: tenant.post_run(bundle, script, key).json(), range(4)))
    replayed = streamed(tenant.post_run(bundle, script, key, stream=True).text)
    assert {reply["run_id"] for reply in replies} == {replayed[-1]["run_id"]}
    assert (replayed[0]["kind"], replayed[-1]["kind"], len(script.heard)) == ("run_started", "run_stopped", 1)
    assert refusal(tenant.post_run(bundle, "Something else.", key)) == (422, "request/idempotency_key_reused")


def test_a_stream_gives_drafts_and_then_exactly_the_stored_events(tenant, model):
    run = tenant.start(tenant.agent(), model.script(answer()))
    run.ended()
    sent = []
    with tenant.api.stream("GET", f"{run.session}/stream") as stream:  # Open before the run that it is to hear.
        second = run.then(model.script(look(), answer("Three more words.", delay=0.3)))
        for line in stream.iter_lines():
            sent += streamed(line)
            if sent and (sent[-1]["kind"], sent[-1]["run_id"]) == ("run_stopped", second.id):
                break
    assert [event for event in sent if "seq" in event] == run.events()
    assert "".join(event["payload"]["text"] for event in sent if "seq" not in event) == "Three more words."
    kinds = [event["kind"] for event in sent]
    assert "model_result" in kinds[kinds.index("text_delta") :]


def test_a_streamed_run_can_be_killed_by_the_session_in_its_header(tenant, model):
    body = {"bundle": tenant.agent(), "text": model.script(hang()).cue, "stream": True}
    with tenant.api.stream("POST", f"{tenant.path}/runs", json=body) as response:
        tenant.api.post(f"{tenant.path}/sessions/{response.headers['planter-session-id']}/kill")
        assert streamed(response.read().decode())[-1]["payload"]["outcome"] == "killed"


@pytest.mark.parametrize("after", [0, 4, 9999])
def test_a_stream_resumes_from_any_point_and_ends_when_idle(tenant, model, after):
    run = tenant.start(tenant.agent(), model.script(look(), answer(delay=0.3)))
    response = tenant.api.get(f"{run.session}/stream?until_idle=1&after=1", headers={"last-event-id": str(after)})
    assert [event for event in streamed(response.text) if "seq" in event] == run.events()[after:]
    assert run.now()["status"] == "stopped"


def test_a_run_keeps_the_policy_and_version_that_it_started_with(tenant, model):
    bundle, script = tenant.agent(), model.script(look(delay=0.6), look("b.txt"), answer())
    run = tenant.start(bundle, script)
    wait_for(lambda: script.heard)
    tenant.planter.configure({"mission_capability_calls": 1})
    tenant.install(agent_files(prompt="A newer prompt."), bundle)
    assert run.ended()["outcome"] == "ok"
    assert "A newer prompt." not in json.dumps(script.heard[-1].body)
    again = model.script(look(), look("b.txt"))
    assert run.then(again).ended()["error"]["limit"] == "mission_capability_calls"
    assert "A newer prompt." in json.dumps(again.heard[0].body)


def test_install_settings_are_checked_and_reach_the_prompt(tenant, model):
    name, schema = unique("b"), {"properties": {"team": {"type": "string"}}, "required": ["team"]}
    files = {"prompt.md": "You work for {{config.team}}.", "config_schema.json": json.dumps(schema)}
    tenant.planter.admin.post("/bundles", json={"name": name, "files": files, "shared": True}).raise_for_status()
    install = f"{tenant.path}/installs"
    assert refusal(tenant.api.post(install, json={"bundle": name})) == (422, "application/config_invalid")
    assert refusal(tenant.post_run(name)) == (422, "application/bundle_unavailable")
    assert tenant.api.post(install, json={"bundle": name, "config": {"team": "Payments"}}).status_code == 201
    script = model.script(answer())
    tenant.start(name, script).ended()
    assert script.heard[0].body["messages"][0]["content"] == "You work for Payments."


def test_a_workflow_takes_an_input_and_gives_a_result(tenant):
    bundle = tenant.install(workflow_files("async def run(input):\n    return {'got': input}"))
    assert tenant.start(bundle, None, input={"n": [1, 2]}).ended()["result"] == {"got": {"n": [1, 2]}}
    assert tenant.start(bundle, "Hello.").ended()["result"] == {"got": {"text": "Hello."}}


def test_a_refused_run_is_never_made(tenant):
    assert refusal(tenant.post_run(tenant.agent(limits={"protocol_errors": 513}))) == (
        422,
        "application/limit_above_ceiling",
    )
    assert refusal(tenant.post_run(tenant.agent(), workspace="/etc")) == (422, "workspace/unknown")
    assert refusal(tenant.post_run(tenant.agent(), " ")) == (422, "request/invalid")
    assert tenant.api.get(f"{tenant.path}/runs").json() == {"runs": []}


@pytest.mark.parametrize(
    "body, message",
    [
        (b'{"text": "Go.", "bundel": "x"}', "bundel: unknown key (did you mean bundle?)"),
        (b'{"text": 5}', "text: must be a valid string"),
        (b'{"text": "a", "input": {}}', "needs either text or input"),
        (b'{"text": "a", "text": "b"}', "text: duplicate key"),
        (b'{"text": "a", "read_only": "no"}', "read_only: must be a valid boolean"),
        (b"{'text': 1}", "not valid JSON"),
        (b"\xff\xfe\xfd", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b"[]", "must be a table"),
        (b"", "is required"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_a_bad_body_is_a_422_that_names_the_cause(tenant, body, message):
    response = tenant.api.post(f"{tenant.path}/runs", content=body)
    assert refusal(response) == (422, "request/invalid")
    assert message in response.json()["error"]["message"]


def test_text_that_no_database_takes_is_kept_as_text(tenant, model):
    odd = "nul \0 half \ud83d line \u2028 end"
    script = model.script(call("search", {"pattern": odd}), answer(odd))
    body = json.dumps({"bundle": tenant.agent(), "workspace": "work", "text": f"{script.cue} {odd}", "stream": True})
    events = streamed(tenant.api.post(f"{tenant.path}/runs", content=body).text)
    assert events[-2]["payload"]["text"] == "nul \ufffd half \ufffd line \u2028 end"


def test_every_error_is_json(tenant):
    assert refusal(tenant.api.get("/no/such/route")) == (404, "not_found")
    assert refusal(tenant.api.get(f"{tenant.path}/runs/%00")) == (404, "not_found")
    assert refusal(tenant.api.delete(f"{tenant.path}/runs")) == (405, "request/wrong_method")
    assert refusal(tenant.api.get(f"{tenant.path}/runs?limit=0")) == (422, "request/invalid")
    assert refusal(tenant.api.post(f"{tenant.path}/runs", content=b" " * 9_000_000)) == (413, "request/too_large")
    assert refusal(tenant.planter.admin.post("/tenants", json={"id": tenant.id})) == (409, "request/exists")
    assert refusal(tenant.planter.admin.post("/tenants", json={"id": "a/b"})) == (422, "request/invalid")
    missing = {"name": "gone", "path": "/no/such/folder"}
    assert (
        "/no/such/folder"
        in tenant.planter.admin.post(f"{tenant.path}/workspaces", json=missing).json()["error"]["message"]
    )


def test_each_documented_route_but_health_needs_a_token_and_keeps_other_tenants_out(planter, model):
    owner, outsider = planter.tenant(), planter.tenant()
    run = owner.start(owner.agent(), model.script(hang()))
    paths = httpx.get(f"{planter.url}/v1/openapi.json", trust_env=False).json()["paths"]
    routes = [(method, path.removeprefix("/v1")) for path, methods in paths.items() for method in methods]
    assert len(routes) > 15
    for method, route in routes:
        ids = defaultdict(lambda: "1", tenant=owner.id, session_id=run.session_id, run_id=run.id)
        path = route.format_map(ids)
        if route != "/health":
            assert planter.client("wrong").request(method, path).status_code == 401, route
            assert httpx.request(method, f"{planter.url}/v1{path}", trust_env=False).status_code == 401, route
        if (method, route) not in [("get", "/health"), ("get", "/bundles")]:
            assert outsider.api.request(method, path).status_code in (403, 404), route
        if "{session_id}" in route or "{run_id}" in route:
            body = {"allow": True} if "{approval_id}" in route else {"text": "x"} if "messages" in route else {}
            assert outsider.api.request(method, path.replace(owner.id, outsider.id), json=body).status_code == 404, (
                route
            )
    assert run.kill()


def test_an_unset_admin_token_matches_nothing(start_planter):
    planter = start_planter(PLNT_ADMIN_TOKEN="")
    for header in "Bearer", "Bearer None", 'Bearer ""':
        assert planter.admin.get("/host", headers={"authorization": header}).status_code == 401


def test_a_private_run_is_for_its_starter_and_administrators(tenant, model):
    run = tenant.start(tenant.agent(events={"policy": "private"}), model.script(answer()))
    run.ended()
    colleague = tenant.planter.client(tenant.planter.admin.post(f"{tenant.path}/keys").json()["api_key"])
    for path in f"{tenant.path}/runs/{run.id}", f"{run.session}/events", f"{run.session}/stream?until_idle=1":
        assert [client.get(path).status_code for client in (tenant.api, tenant.planter.admin, colleague)] == [
            200,
            200,
            404,
        ]
    assert colleague.get(f"{tenant.path}/runs").json() == {"runs": []}


def test_a_stream_ends_rather_than_show_a_run_that_turns_private(tenant, model):
    secretive = tenant.agent(events={"policy": "private"})
    planned = {"reason": "A secret.", "agents": [{"id": "a", "bundle": secretive, "task": model.script(answer()).cue}]}
    body = {"text": model.script(call("plan", planned, delay=1)).cue}
    session = tenant.planter.admin.post(f"{tenant.path}/runs", json=body).json()["session_id"]
    seen = tenant.api.get(f"{tenant.path}/sessions/{session}/stream?until_idle=1").text
    assert "run_started" in seen and "A secret." not in seen


def test_a_literal_credential_is_encrypted_hidden_and_kept(tenant, model):
    admin = tenant.planter.admin
    exported = admin.get("/host").json()
    assert KEY not in json.dumps(exported) + tenant.planter.python(
        "from runs.config import policy; print(policy.revision().document)"
    )
    admin.put("/host", json=exported | {"limits": {"protocol_errors": 9}}).raise_for_status()
    script = model.script(answer())
    assert tenant.start(tenant.agent(), script).ended()["limits"]["protocol_errors"] == 9
    assert script.heard[0].headers["authorization"] == f"Bearer {KEY}"
    unknown = host_document(model.url, credentials={"other": exported["credentials"]["key"]})
    assert refusal(admin.put("/host", json=unknown)) == (422, "host/config_invalid")


def test_a_session_s_changes_come_as_a_patch_and_leave_the_source_alone(start_planter, model):
    planter = start_planter(PLNT_READ_ONLY="0")
    planter.configure()
    tenant = planter.tenant()
    script = model.script(call("write_file", {"path": "new.txt", "content": "Hello.\n"}), answer())
    run = tenant.start(tenant.agent({"tools": ["write_file"]}), script)
    run.ended()
    assert "+Hello." in tenant.api.get(f"{run.session}/patch").text
    assert not (tenant.workspace / "new.txt").exists()
