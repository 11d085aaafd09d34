"""How calls form runs, and what stops them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.gateway.support import CALL, Agent, chunks_of, install_models, open_gateway, runs_of
from tests.kernel.providers.wire import delta, sse
from tests.support.model_server import Raw, answer, failure, hang, look
from tests.support.pages import Person
from tests.support.waiting import wait_for


def kinds(run):
    return [event["kind"] for event in run.events()]


def calling(call_id):
    call = {"index": 0, "id": call_id, "function": {"name": "read_file", "arguments": "{}"}}
    return Raw(sse(delta(tool_calls=[call]), "[DONE]"))


@pytest.mark.parametrize("turn", [look(), calling("call_0")], ids=["other ids", "the same ids"])
def test_twins_keep_a_run_each(tenant, model, turn):
    script = model.script(turn)
    one, other = Agent(tenant, script), Agent(tenant, script)
    steps = [(one.step(f"a{n}"), other.step(f"b{n}")) for n in range(3)]
    assert steps[1] == steps[2] and len({*steps[0]}) == 2 and {*steps[0]} == {*steps[1]}


def test_a_client_that_trims_its_history_stays_in_its_run(tenant, model):
    agent = Agent(tenant, model.script(*(calling(f"call_{tenant.id}_{n}") for n in range(3))))
    first = agent.step()
    agent.step()
    del agent.messages[1:3]
    assert agent.step() == first


def test_another_key_does_not_join_the_run(tenant, model):
    agent = Agent(tenant, model.script(look()), name="nightly")
    first = agent.step()
    other = tenant.planter.client(tenant.planter.admin.post(f"{tenant.path}/keys", json={}).json()["api_key"])
    assert agent.step(api=other) != first


def test_a_try_again_after_the_provider_s_error_is_recorded_once(tenant, model):
    agent = Agent(tenant, model.script(look(), *[failure(429, {"error": "Slow down."})] * 3, answer()))
    first = agent.step()
    assert [agent.send().status_code for _ in range(3)] == [429] * 3
    assert agent.step() == first
    [run] = runs_of(tenant)
    assert (run.ended()["outcome"], kinds(run).count("tool_result"), kinds(run).count("model_error")) == ("ok", 1, 3)


def test_a_user_s_message_ends_a_run_that_awaits_results(tenant, model):
    agent = Agent(tenant, model.script(look(), answer()))
    agent.step()
    agent.hear("Never mind.")
    agent.step()
    first, second = runs_of(tenant)
    assert (first.session_id, first.ended()["outcome"], second.ended()["answer"]) == (second.session_id, "ok", "Done.")


def test_the_third_equal_call_with_an_equal_result_is_a_loop(tenant, model):
    agent = Agent(tenant, script := model.script(look()))
    for result in "same", "same", "other", "same":
        agent.step(result)
    assert [agent.send().status_code for _ in range(2)] == [403, 403]
    assert (runs_of(tenant)[0].ended()["error"]["code"], len(script.heard)) == ("guardrail/loop", 4)


def test_parallel_calls_of_one_name_share_a_run_and_wait_for_room(tenant, model):
    install_models(tenant.planter, ceiling=4000)  # Room for two reservations.
    script = model.script(answer(delay=0.2))
    with ThreadPoolExecutor(6) as pool:
        run_ids = set(pool.map(lambda _: Agent(tenant, script, name="crew").step(), range(6)))
    [run] = runs_of(tenant)
    assert run_ids == {run.id} and "waiting_for_room" in kinds(run)
    assert (run.now()["status"], run.now()["usage"]["llm_budget"]["cost"]["charged"]) == ("running", 6 * CALL)


@pytest.mark.parametrize(
    "manifest, cause",
    [
        ("[runtime]\nmax_steps = 2", "guardrail/max_steps"),
        ("[budget]\ntokens = 50", "guardrail/token_budget"),
        ("[limits]\nmission_capability_calls = 1", "run/limit_exceeded"),
    ],
)
def test_the_bundle_s_limits_stop_a_run_for_good(tenant, model, set_manifest, manifest, cause):
    set_manifest(manifest)
    agent = Agent(tenant, script := model.script(look()))
    agent.step()
    agent.step()
    for refused in agent.send(), agent.send():
        assert (refused.status_code, refused.json()["error"]["code"]) == (402, cause)
    assert len(script.heard) == 2


def test_a_tenant_s_budget_and_pause_hold(tenant, model):
    agent, admin = Agent(tenant, script := model.script(look())), tenant.planter.admin
    agent.step()
    admin.patch(tenant.path, json={"paused": True})
    assert Agent(tenant, script).send().json()["error"]["code"] == "host/paused"
    agent.step()
    admin.patch(tenant.path, json={"daily_microusd": 3 * CALL})
    refused = agent.send()
    assert refused.status_code == 402 and "tenant_daily_microusd" in refused.text


def test_a_client_that_hangs_up_is_charged_its_reservation(tenant, model):
    script = model.script(Raw(sse(delta(content="word")) * 3000, gap=0.02))
    body = {"model": "main", "stream": True, "messages": [{"role": "user", "content": script.cue}]}
    with tenant.api.stream("POST", "/chat/completions", json=body) as response:
        assert "word" in next(response.iter_lines())  # While the reply is still being written.
    run = runs_of(tenant)[0].ended()
    [receipt] = run["receipts"]
    assert (run["error"]["code"], receipt["basis"]) == ("gateway/hung_up", "upper_bound")
    wait_for(lambda: script.heard[0].hung_up_at)


def test_a_reply_that_breaks_off_ends_in_an_error(tenant, model):
    response = Agent(tenant, model.script(Raw(sse(delta(content="word"))))).send(stream=True)
    assert chunks_of(response)[-1]["error"]["code"] == "model/broken_reply"


def test_a_kill_reaches_a_call_that_waits_for_the_model(tenant, model):
    agent = Agent(tenant, script := model.script(look(), hang()))
    agent.step()
    with ThreadPoolExecutor() as pool:
        pending = pool.submit(agent.send)
        wait_for(lambda: len(script.heard) == 2)
        assert runs_of(tenant)[0].kill()
        assert [pending.result().status_code, agent.send().status_code] == [403, 403]


def test_the_run_s_pages_show_it(tenant, model):
    agent = Agent(tenant, model.script(look(), look("b.txt"), answer()), name="<b>nightly</b>")
    for _ in range(3):
        run_id = agent.step()
    admin = Person(tenant.planter, tenant.planter.sign_in_link())
    for page in f"/runs/{run_id}/", f"/runs/?tenant={tenant.id}", f"{tenant.path}/":
        assert "&lt;b&gt;nightly" in admin.get(page).text, page
    admin.submit(f"{tenant.path}/gateway/", on="0")
    assert agent.send().json()["error"]["code"] == "gateway/off"


def test_a_client_that_goes_back_leaves_a_record_that_opens(tenant, model):
    agent = Agent(tenant, model.script(look(), look("b.txt"), look("c.txt"), answer()))
    agent.step("the first result")
    agent.step()
    del agent.messages[3:]
    agent.step()
    agent.step("the last result")
    [run] = runs_of(tenant)
    run.ended()
    seq = max(event["seq"] for event in run.events() if event["kind"] == "model_call")
    sent = Person(tenant.planter, tenant.planter.sign_in_link()).get(f"/runs/{run.id}/sent/", params={"step": seq})
    assert "the first result" in sent.text and "went on from an earlier reply" in sent.text


def test_an_idle_run_outlives_its_process_and_then_ends_by_itself(start_planter, model):
    planter = start_planter()
    install_models(planter)
    tenant = open_gateway(planter.tenant())
    script = model.script(look())
    going_on, killed, forgotten = Agent(tenant, script), Agent(tenant, script, "job"), Agent(tenant, script)
    run_ids = [agent.step("x" * 20_000) for agent in (going_on, killed, forgotten)]
    planter.stop()
    planter.start()
    runs = runs_of(tenant)
    assert runs[1].kill() and killed.send().status_code == 403
    assert {going_on.step(f"{n}" + "x" * 20_000) for n in range(20)} == {run_ids[0]}
    stored = planter.python(
        "from datetime import timedelta; from django.db.models import F; from runs.models import *;"
        "from runs.models.outside import OutsideRun; earlier = timedelta(minutes=6);"
        f"OutsideRun.objects.exclude(run='{run_ids[0]}').update(heard_at=F('heard_at') - earlier);"
        "Run.objects.exclude(ended_at=None).update(ended_at=F('ended_at') - earlier);"
        "print(sum(len(entry.text) + len(str(entry.data)) for entry in TranscriptEntry.objects.all()))"
    )
    assert int(stored) < 22 * 20_000  # Each result once, though it was sent again with every later step.
    assert (runs[2].ended()["outcome"], kinds(runs[2])[-2:]) == ("ok", ["assistant_message", "run_stopped"])
    assert killed.step() not in run_ids
    assert runs[0].now()["usage"]["llm_budget"]["cost"]["charged"] == 21 * CALL
