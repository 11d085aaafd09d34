"""Approvals and Continue, through the API of a real server."""

import json
import os
import pty
import signal
from concurrent.futures import ThreadPoolExecutor

from tests.support.model_server import answer, failure, hang, look
from tests.support.rig import agent_files
from tests.support.waiting import wait_for

ASKS = {"approve": ["read_file"]}
SHORT = {"max_steps": 2, "wrap_up": False}


def test_of_many_decisions_at_once_one_counts_and_is_audited(planter, tenant, model):
    script = model.script(look(), answer())
    run = tenant.start(tenant.agent(ASKS), script)
    [asked] = run.waiting()
    assert (
        planter.tenant()
        .api.post(f"{tenant.path}/runs/{run.id}/approvals/{asked['id']}", json={"allow": True})
        .status_code
        == 404
    )
    with ThreadPoolExecutor(6) as pool:
        statuses = sorted(pool.map(lambda n: run.decide(asked, bool(n % 2)).status_code, range(6)))
    assert (statuses, run.ended()["outcome"], len(script.heard)) == ([200, *[409] * 5], "ok", 2)
    kinds = [event["kind"] for event in run.events()]
    assert [kinds.count(kind) for kind in ("run_started", "approval_decided", "tool_result")] == [1, 1, 1]
    audited = f"from runs.models import AuditEntry; print(AuditEntry.objects.filter(subject='{run.id}').count())"
    assert planter.python(audited) == "1"


def test_a_session_s_list_holds_for_each_message_and_a_misspelt_one_is_refused(tenant, model):
    bundle = tenant.agent()
    run = tenant.start(bundle, model.script(answer()), approve=["read_file"]).then(model.script(look(), answer()))
    assert run.waiting()[0]["args"] == {"path": "a.txt"}
    assert run.api.post(f"{run.session}/messages", json={"text": "More."}).status_code == 409
    assert run.kill() and (run.ended()["outcome"], run.now()["approvals"]) == ("killed", [])
    assert "did you mean read_file" in tenant.post_run(bundle, approve=["readfile"]).json()["error"]["message"]


def test_a_run_that_nobody_answers_ends_after_a_day_and_can_be_continued(planter, tenant, model):
    run = tenant.start(tenant.agent(ASKS), model.script(look(), answer()))
    [asked] = run.waiting()
    planter.python(
        "from datetime import timedelta; from django.db.models import F; from runs.models import Run\n"
        f"Run.objects.filter(id='{run.id}').update(waiting_since=F('waiting_since') - timedelta(hours=24))"
    )
    assert (run.ended()["error"]["code"], run.decide(asked).status_code) == ("approval/unanswered", 409)
    again = run.continued()
    again.decide(again.waiting()[0]).raise_for_status()
    assert again.ended()["usage"]["model_calls"] == 1


def test_a_waiting_run_holds_no_place_and_outlives_its_process(start_planter, model):
    planter = start_planter(PLNT_MAX_LIVE_RUNS="1", PLNT_MAX_QUEUED_RUNS="0")
    planter.configure()
    tenant, runs = planter.tenant(), []
    bundle = tenant.agent(ASKS)
    for _ in range(3):
        runs.append(tenant.start(bundle, model.script(look(), answer())))
        runs[-1].waiting()
    planter.host.kill()
    planter.host.wait()
    planter.start()
    for run in runs:
        run.decide(run.waiting()[0]).raise_for_status()
    assert [run.ended()["outcome"] for run in runs] == ["ok"] * 3


def test_a_continued_run_has_the_old_prompt_and_model_and_today_s_limits(planter, tenant, model):
    script = model.script(*(look(f"{name}.txt") for name in "abcde"), answer())
    bundle = tenant.install(agent_files(SHORT, prompt="The old prompt."))
    first = tenant.start(bundle, script)
    assert first.ended()["outcome"] == "max_steps"
    tenant.install(agent_files({"max_steps": 9}, prompt="A new prompt.", limits={"protocol_errors": 7}), bundle)
    other = {"source": "llm", "model": "openai-compat:other", "base_url": model.url, "default": True}
    planter.configure(install={"other": other}, default=False)
    second = first.continued().ended()
    assert (second["answer"], second["continues"], second["limits"]["protocol_errors"]) == ("Done.", first.id, 7)
    last = script.heard[-1].body
    assert (len(script.heard), last["model"]) == (6, "test") and "The old prompt." in last["messages"][0]["content"]


def test_only_the_latest_unfinished_run_is_continued_and_only_once(tenant, model):
    first = tenant.start(tenant.agent(), model.script(look(), failure(401, {"error": "Invalid API key"}), hang()))
    first.ended()
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: first.post_continue().status_code, range(4))) == [202, 409, 409, 409]
    assert first.kill()
    whole = first.then(model.script(answer()))
    assert whole.ended()["outcome"] == "ok"
    assert [run.post_continue().status_code for run in (first, whole)] == [409, 409]


def test_the_command_asks_at_a_terminal(planter, tenant, model):
    script = model.script(look("a.txt"), look("b.txt"), answer())
    words = "run", tenant.agent(), script.cue, "--workspace", tenant.workspace, "--approve", "read_file"
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"what?\nno Try the other one.\ny\n")
    with planter.spawn(*words, stdin=terminal) as command:
        stdout, stderr = command.communicate(timeout=60)
    assert (command.returncode, stdout.strip(), stderr.count("Allow it?")) == (0, "Done.", 3)
    assert "Try the other one." in script.results[0] and "This is file b." in script.results[1]


def test_with_no_terminal_the_command_says_where_to_decide_and_ctrl_c_kills(planter, tenant, model):
    words = "run", tenant.agent(ASKS), model.script(look()).cue, "--workspace", tenant.workspace, "--json"
    with planter.spawn(*words) as command:
        assert f"{planter.url}/runs/" in command.stderr.readline()
        waiting = "from runs.models import Run; print(Run.objects.waiting().filter(tenant=None).count())"
        wait_for(lambda: planter.python(waiting) == "1")
        command.send_signal(signal.SIGINT)
        run = json.loads(command.communicate(timeout=60)[0])
    assert (command.returncode, run["error"]["message"]) == (1, "Killed by Ctrl-C.")
