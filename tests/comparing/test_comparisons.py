"""Pins and comparisons on a real server, through the API and the command."""

import json

import pytest

from runs.kernel.tools.bubblewrap import sandbox_problem
from tests.support.model_server import answer, call, hang, look
from tests.support.planter import unique
from tests.support.rig import PRICED, agent_files
from tests.support.waiting import wait_for


@pytest.fixture
def tenant(planter):
    planter.configure(**PRICED)
    return planter.tenant()


def by_prompt(body):
    return answer("It is 499." if "Be exact." in body["messages"][0]["content"] else "About five.")


def post(tenant, variants, tasks, api=None, **more):
    body = {"variants": variants, "tasks": tasks, "cap_microusd": 10**7, "workspace": "work"} | more
    return (api or tenant.api).post(f"{tenant.path}/comparisons", json=body)


def start(tenant, *args, **more):
    response = post(tenant, *args, **more)
    assert response.status_code == 202, response.text
    return f"{tenant.path}/comparisons/{response.json()['id']}"


def ended(api, path):
    return wait_for(lambda: (report := api.get(path).json())["status"] != "running" and report, 60)


def answer_of(tenant, bundle, script):
    return tenant.start(bundle, script).ended()["answer"]


def test_a_candidate_is_compared_promoted_for_one_tenant_and_rolled_back(planter, tenant, model):
    script, other = model.script(by_prompt), planter.tenant()
    name = tenant.install(agent_files())
    other.install(agent_files(), name)
    candidate = {"name": name, "files": agent_files(prompt="Be exact."), "current": False}
    digest = planter.admin.post("/bundles", json=candidate).json()["digest"]
    rows = "".join(f"Task {number},{script.cue},499\n" for number in range(6))
    imported = tenant.api.post(f"{tenant.path}/task-sets/prices", content=f"name,message,contains\n{rows}")
    assert imported.json() == {"added": 6, "replaced": 0, "ignored": []}
    exported = tenant.api.get(f"{tenant.path}/task-sets/prices", params={"format": "csv"}).content
    assert tenant.api.post(f"{tenant.path}/task-sets/prices", content=exported).json()["replaced"] == 6

    path = start(tenant, [{"bundle": name}, {"bundle": name, "version": digest}], None, set="prices")
    report = ended(tenant.api, path)
    assert [(each["passed"], each["verdict"]) for each in report["variants"]] == [(0, "baseline"), (6, "better")]
    assert report["charged_microusd"] == 12 * 160 == tenant.api.get(tenant.path).json()["charged_today_microusd"]
    assert other.api.get(path.replace(tenant.id, other.id)).status_code == 404

    assert tenant.api.post(f"{path}/promote", json={"variant": "B"}).json()["version"] == digest
    assert (answer_of(tenant, name, script), answer_of(other, name, script)) == ("It is 499.", "About five.")
    assert tenant.api.post(f"{path}/roll-back").json()["install"]["version"] is None
    assert tenant.api.post(f"{path}/roll-back").status_code == 409
    assert answer_of(tenant, name, script) == "About five."


def test_a_pinned_install_keeps_its_version_until_it_follows_again(planter, tenant, model):
    script, name = model.script(by_prompt), unique("agent")
    first = planter.admin.post("/bundles", json={"name": name, "files": agent_files(), "shared": True}).json()
    installs = f"{tenant.path}/installs"
    assert tenant.api.post(installs, json={"bundle": name, "version": "0" * 8}).status_code == 422
    pinned = tenant.api.post(installs, json={"bundle": name, "version": first["digest"][:8]})
    assert pinned.json()["version"] == first["digest"]
    planter.admin.post("/bundles", json={"name": name, "files": agent_files(prompt="Be exact.")})
    assert answer_of(tenant, name, script) == "About five."
    assert "--follow" in planter.command("install", name, "--tenant", tenant.id).stderr
    tenant.api.post(installs, json={"bundle": name})
    assert answer_of(tenant, name, script) == "It is 499."


def test_the_cap_holds_however_many_run_at_once(tenant, model):
    """A reply with no usage is charged its whole reservation."""
    script, variants = model.script(answer(usage=None, delay=0.05)), [{"bundle": tenant.agent()}] * 2
    tasks = [{"name": str(number), "message": script.cue} for number in range(10)]
    one_call = ended(tenant.api, start(tenant, variants[:1], tasks[:1]))["charged_microusd"]
    report = ended(tenant.api, start(tenant, variants, tasks, cap_microusd=one_call * 7 // 2, concurrency=8))
    assert (report["status"], report["stopped"], report["regressions"]) == ("incomplete", "cap", [])
    assert report["charged_microusd"] == 3 * one_call and len(script.heard) == 1 + 3


def test_a_run_that_loops_counts_as_a_limit_stop(tenant, model):
    script, name = model.script(look()), tenant.agent()
    report = ended(tenant.api, start(tenant, [{"bundle": name}] * 2, [{"message": script.cue}]))
    assert [(each["passed"], each["limit_stops"]) for each in report["variants"]] == [(0, 1), (0, 1)]


def test_a_tenant_s_pause_holds_it_up_and_its_budget_stops_it(planter, tenant, model):
    script = model.script(answer())
    planter.admin.patch(tenant.path, json={"paused": True, "daily_microusd": 1})
    path = start(tenant, [{"bundle": tenant.agent()}], [{"message": script.cue}], repeats=9)
    wait_for(lambda: "paused" in (tenant.api.get(path).json()["message"] or ""))
    planter.admin.patch(tenant.path, json={"paused": False})
    assert ended(tenant.api, path)["stopped"] == "budget" and not script.heard


def test_one_kill_stops_all_and_a_draft_s_comparison_is_its_owner_s_alone(planter, tenant, model):
    script, name = model.script(hang()), tenant.agent()
    path = start(tenant, [{"bundle": name}, {"bundle": name, "prompt": "Mine."}], [{"message": script.cue}], repeats=5)
    wait_for(lambda: len(script.heard) == 4)
    colleague = planter.client(planter.admin.post(f"{tenant.path}/keys").json()["api_key"])
    assert colleague.post(f"{path}/kill").status_code == 404
    assert colleague.get(f"{tenant.path}/comparisons").json() == {"comparisons": []}
    assert colleague.get(f"{tenant.path}/runs").json()["runs"] == []
    assert tenant.api.post(f"{path}/kill").json() == {"killed": True}
    report = ended(tenant.api, path)
    assert (report["stopped"], report["variants"][1]["runs"], len(script.heard)) == ("killed", 0, 4)
    assert tenant.api.post(f"{path}/promote", json={"variant": "B"}).status_code == 409


def test_what_could_not_run_is_refused_before_anything_is_spent(planter, tenant):
    variant, task = {"bundle": tenant.agent()}, {"name": "Go", "message": "Go."}
    refusals = {
        "Variant B: No bundle": ([variant, {"bundle": "nothing"}], [task]),
        "variants: must be 1 to 4": ([variant] * 5, [task]),
        "The task 'Go': No workspace": ([variant], [task | {"workspace": "nowhere"}]),
        "tasks.0.contain: unknown key": ([variant], [task | {"contain": "x"}]),
        "PLNT_READ_ONLY": ([variant], [task | {"command": "true"}]),
        "Only an administrator": ([variant | {"files": agent_files()}], [task]),
    }
    for words, request in refusals.items():
        assert words in post(tenant, *request).json()["error"]["message"]
    planter.configure()
    assert post(tenant, [variant], [task]).json()["error"]["code"] == "host/model_unpriced"
    assert tenant.api.get(f"{tenant.path}/comparisons").json() == {"comparisons": []}


@pytest.mark.skipif(bool(sandbox_problem()), reason="needs the program bwrap")
def test_it_shuts_nobody_out_outlives_a_crash_and_runs_a_command_on_what_each_run_wrote(start_planter, model):
    planter = start_planter(PLNT_READ_ONLY="0", PLNT_LEASE_SECONDS="4", PLNT_MAX_LIVE_RUNS="1")
    planter.configure(**PRICED)
    tenant = planter.tenant()
    writes = model.script(call("write_file", {"path": "new.txt", "content": "made"}), hang(), answer("Written."))
    idles = model.script(look(), answer("Written."))
    command = "grep -q Written planter-answer.txt && touch by-check && cat new.txt"
    tasks = [{"message": each.cue, "command": command, "tool": "write_file"} for each in (writes, idles)]
    path = start(tenant, [{"bundle": tenant.agent({"tools": ["read_file", "write_file"]})}], tasks, concurrency=1)
    wait_for(lambda: len(writes.heard) == 2)
    other = planter.tenant()
    assert other.start(other.agent(), model.script(answer())).ended()["outcome"] == "ok"
    for process in {planter.process, planter.host}:
        process.kill()
        process.wait()
    planter.start()
    report = ended(tenant.api, path)
    assert [task["cells"][0]["checks_passed"] for task in report["tasks"]] == [2, 0]
    assert report["status"] == "complete" and len(writes.heard) == 3
    assert report["charged_microusd"] == report["variants"][0]["microusd"] > 4 * 160
    assert not list(planter.folder.rglob("by-check")) and "Traceback" not in planter.log.read_text()


def test_the_command_fails_on_a_regression(planter, tenant, model, tmp_path):
    name = tenant.install(agent_files(prompt="Be exact."))
    (tmp_path / name).mkdir()
    for file, text in agent_files().items():
        (tmp_path / name / file).write_text(text)
    task = {"name": "Price", "message": model.script(by_prompt).cue, "contains": "499"}
    (tmp_path / "tasks.jsonl").write_text(json.dumps(task))
    words = "compare", name, tmp_path / name, "--tasks", tmp_path / "tasks.jsonl", "--cap", "1", "--tenant", tenant.id
    done = planter.command(*words, "--workspace", tenant.workspace)
    assert done.returncode == 4, done.stderr
    assert "B  Price  1/1 -> 0/1  Lacks “499”" in done.stdout and "Too few runs to tell" in done.stdout
    tolerant = planter.command(*words, "--allow-chance", "--json")
    assert (tolerant.returncode, json.loads(tolerant.stdout)["regressions"]) == (0, ["Price"])
