import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
import redis

from tests.faults.support import Held, as_seen_by, charged, sql, start_waiting, through, whole_ending
from tests.runs.test_budgets import CALL, charged_today, set_budgets, start_in_line
from tests.support.model_server import Raw, answer, hang, look
from tests.support.planter import ROOT, streamed
from tests.support.waiting import wait_for

SHORT_LEASE = "4"


def test_any_web_process_starts_watches_and_kills_any_run(start_cluster, model):
    planter = start_cluster()
    tenant = planter.tenant()
    other = through(planter.serve()[1], tenant)
    piece = f"data: {json.dumps({'choices': [{'delta': {'content': 'word '}}]})}\n\n"
    script = model.script(look(), Raw([piece] * 2000, gap=0.03))
    run = tenant.start(tenant.agent(), script)
    with other.api.stream("GET", f"{run.session}/stream", params={"until_idle": 1}) as response:
        lines = response.iter_lines()
        before = list(iter(lambda: next(lines), "event: text_delta"))
        assert as_seen_by(other, run).kill()
        seen = streamed("\n".join([*before, *lines]))
    assert run.now()["outcome"] == "killed"
    assert [event for event in seen if "seq" in event] == run.events()
    assert wait_for(lambda: script.heard[1].hung_up_at)
    assert whole_ending(as_seen_by(other, run).then(model.script(answer("Ag\0ain."))))["outcome"] == "ok"
    assert wait_for(lambda: not sql(planter, "SELECT id FROM procrastinate_jobs"))
    assert planter.log.read_text() == ""


def test_postgresql_alone_is_one_machine(start_cluster, services, model):
    planter = start_cluster(servers=(services[0].url, ""), PLNT_LEASE_SECONDS=SHORT_LEASE)
    tenant = planter.tenant()
    assert tenant.start(tenant.agent(), model.script(look(), answer())).ended()["outcome"] == "ok"
    run, _ = start_waiting(tenant)
    planter.process.kill()
    planter.process.wait()
    planter.start()
    assert whole_ending(run)["outcome"] == "lost"
    assert "needs DATABASE_URL and REDIS_URL" in planter.command("worker").stderr


def test_two_clusters_on_one_redis_do_not_hear_each_other(start_cluster, services):
    with redis.Redis.from_url(services[1].url) as client:
        for _ in range(2):
            start_cluster(workers=0, PLNT_SECRET_KEY="the same in both")
        wait_for(lambda: [n for _, n in client.pubsub_numsub(*client.pubsub_channels("*__group__*"))] == [1, 1])


def test_a_dead_worker_s_run_is_closed_and_charged(start_cluster):
    planter = start_cluster(PLNT_LEASE_SECONDS=SHORT_LEASE)
    run, script = start_waiting(planter.tenant(), look())
    planter.host.kill()
    record = whole_ending(run)
    assert (record["outcome"], len(script.heard)) == ("lost", 2)
    assert charged(record) >= record["receipts"][1]["reserved_microusd"] > 0


def test_a_paused_worker_that_wakes_writes_and_sends_nothing_then_takes_new_work(start_cluster, model):
    planter = start_cluster(PLNT_LEASE_SECONDS=SHORT_LEASE)
    held = Held(look())
    run, script = start_waiting(planter.tenant(), held)
    planter.host.send_signal(signal.SIGSTOP)
    held.go.set()
    closed, events = whole_ending(run), run.events()
    planter.host.send_signal(signal.SIGCONT)
    assert whole_ending(run.then(model.script(answer())))["outcome"] == "ok"
    assert (closed["outcome"], len(script.heard)) == ("lost", 1)
    assert run.now() == closed
    assert [event for event in run.events() if event["run_id"] == run.id] == events


@pytest.mark.parametrize("which", [0, 1], ids=["postgresql", "redis"])
def test_restarting_a_server_costs_no_run_and_no_event(start_cluster, services, model, which):
    planter = start_cluster()
    tenant, held = planter.tenant(), Held(look())
    run, script = start_waiting(tenant, held, answer())
    with tenant.api.stream("GET", f"{run.session}/stream", params={"until_idle": 1}) as response:
        services[which].stop()
        held.go.set()
        time.sleep(2)
        services[which].start()
        seen = streamed(response.read().decode())
    assert (whole_ending(run)["outcome"], len(script.heard)) == ("ok", 2)
    assert [event for event in seen if "seq" in event] == run.events()
    assert run.then(model.script(answer())).ended()["outcome"] == "ok"
    assert "Traceback" not in planter.log.read_text()


def test_an_outage_longer_than_the_lease_stops_only_runs_that_wanted_to_spend(start_cluster, services):
    planter = start_cluster(PLNT_LEASE_SECONDS=SHORT_LEASE)
    tenant, now, later = planter.tenant(), Held(look()), Held(answer())
    (spender, script), (waiter, _) = start_waiting(tenant, now), start_waiting(tenant, later)
    services[0].stop()
    now.go.set()
    time.sleep(6)
    services[0].start()
    assert (whole_ending(spender)["error"]["code"], len(script.heard)) == ("host/storage_failed", 1)
    time.sleep(3.5)  # Long enough for leases to be judged again.
    later.go.set()
    assert whole_ending(waiter)["outcome"] == "ok"


def test_a_kill_arrives_without_redis(start_cluster, services):
    run, _ = start_waiting(start_cluster().tenant())
    services[1].stop()
    try:
        assert run.kill()
        assert whole_ending(run)["outcome"] == "killed"
    finally:
        services[1].start()


def test_a_run_is_offered_again_when_its_job_died_with_a_worker(start_cluster, model):
    planter = start_cluster(workers=0)
    tenant, script = planter.tenant(), model.script(answer())
    run = tenant.start(tenant.agent(), script)
    sql(planter, "UPDATE procrastinate_jobs SET status = 'doing'")
    planter.add_worker()
    assert (whole_ending(run)["outcome"], len(script.heard)) == ("ok", 1)
    assert wait_for(lambda: not sql(planter, "SELECT id FROM procrastinate_jobs"))


def test_a_run_whose_terms_cannot_be_rebuilt_ends_clearly(start_cluster):
    planter = start_cluster(workers=0)
    tenant = planter.tenant()
    run = tenant.start(tenant.agent())
    sql(planter, "UPDATE runs_setup SET recipe = '{}'")
    planter.add_worker()
    assert whole_ending(run)["error"]["code"] == "run/terms_unavailable"


@pytest.mark.parametrize("words", [["worker"], ["serve", "--port", "0"]], ids=["worker", "serve"])
def test_a_process_with_another_secret_key_does_not_join(start_cluster, words):
    refused = start_cluster(workers=0).command(*words, env={"PLNT_SECRET_KEY": "another"})
    (line,) = refused.stderr.splitlines()
    assert "PLNT_SECRET_KEY" in line


def test_the_queue_s_limit_holds_across_web_processes(start_cluster):
    planter = start_cluster(workers=0, PLNT_MAX_QUEUED_RUNS="5")
    tenant = planter.tenant()
    bundle, doors = tenant.agent(), [tenant, through(planter.serve()[1], tenant)]
    with ThreadPoolExecutor(10) as pool:
        answers = list(pool.map(lambda door: door.post_run(bundle), doors * 10))
    assert sorted(each.status_code for each in answers) == [202] * 5 + [429] * 15


def test_a_full_worker_leaves_runs_to_others(start_cluster, model):
    planter = start_cluster(PLNT_MAX_LIVE_RUNS="1")
    tenant = planter.tenant()
    start_waiting(tenant)
    run = tenant.start(tenant.agent(), model.script(answer()))
    planter.add_worker()
    assert run.ended()["outcome"] == "ok"


def test_calls_on_two_workers_wait_for_room_in_one_line(start_cluster, model):
    planter = start_cluster(workers=2, PLNT_MAX_LIVE_RUNS="2")
    tenant, held = planter.tenant(), Held(answer())
    bundle = tenant.agent()
    set_budgets(tenant, daily=60_000)  # Room for one call at a time.
    start_waiting(tenant, held, bundle=bundle)
    scripts = [model.script(answer()) for _ in range(3)]
    runs = [start_in_line(tenant, bundle, script) for script in scripts]
    assert len(sql(planter, "SELECT DISTINCT runner FROM runs_run")) == 2
    held.go.set()
    assert {run.ended()["outcome"] for run in runs} == {"ok"}
    assert scripts == sorted(scripts, key=lambda script: script.heard[0].at)
    assert charged_today(tenant) == 4 * CALL


def test_the_queue_is_served_by_turns_and_a_tenant_with_no_run_starts_on_a_full_worker(start_cluster, model):
    planter = start_cluster(workers=0, PLNT_MAX_LIVE_RUNS="1", PLNT_MAX_QUEUED_RUNS="5")
    heavy, light, late = (planter.tenant() for _ in range(3))
    script = model.script(hang())
    runs = [tenant.start(tenant.agent(), script).id for tenant in (heavy, heavy, heavy, light, light)]
    assert heavy.post_run(heavy.agent()).status_code == 429
    offers = sql(planter, "SELECT queueing_lock FROM procrastinate_jobs ORDER BY priority DESC, id")
    assert [runs.index(run_id) for (run_id,) in offers] == [0, 3, 1, 4, 2]
    last = late.start(late.agent(), model.script(answer()))
    planter.add_worker()
    assert last.ended()["outcome"] == "ok"
    wait_for(lambda: len(script.heard) == 2)
    running = sql(planter, "SELECT id FROM runs_run WHERE status = 'running' ORDER BY id")
    assert running == [(runs[0],), (runs[3],)]
    assert wait_for(lambda: len(sql(planter, "SELECT id FROM procrastinate_jobs WHERE status = 'todo'")) == 3)


def test_a_worker_drains_and_a_second_signal_ends_the_rest(start_cluster, model):
    planter = start_cluster(PLNT_DRAIN_SECONDS="600")
    tenant, held, worker = planter.tenant(), Held(answer()), planter.host
    (finishing, _), (endless, _) = start_waiting(tenant, held), start_waiting(tenant)
    worker.terminate()
    assert "Waiting" in worker.stdout.readline()
    late = tenant.start(tenant.agent(), model.script(answer()))
    held.go.set()
    assert whole_ending(finishing)["outcome"] == "ok"
    assert [run.now()["status"] for run in (endless, late)] == ["running", "queued"]
    worker.terminate()
    assert worker.wait(10) == 0
    assert "worker was shut down" in whole_ending(endless)["error"]["message"]
    worker = planter.add_worker()
    assert late.ended()["outcome"] == "ok"
    worker.terminate()
    assert worker.wait(10) == 0
    assert planter.log.read_text() == ""


def test_draining_ends_at_its_deadline(start_cluster):
    planter = start_cluster(PLNT_DRAIN_SECONDS="1")
    run, _ = start_waiting(planter.tenant())
    planter.host.terminate()
    assert planter.host.wait(15) == 0
    assert run.now()["outcome"] == "lost"


def make_cluster(**options):
    return subprocess.Popen([sys.executable, "-m", "tests.support.cluster"], cwd=ROOT, text=True, **options)


@pytest.mark.usefixtures("services")
def test_make_cluster_starts_everything_and_stops_it_on_ctrl_c():
    with make_cluster(stdout=subprocess.PIPE) as cluster:
        try:
            lines = [cluster.stdout.readline().split() for _ in range(5)]
            started = psutil.Process(cluster.pid).children()
            for line in lines[:2]:
                assert httpx.get(f"{line[2]}v1/health", trust_env=False).status_code == 200
            assert httpx.get(lines[4][-1], trust_env=False).status_code < 400
        finally:
            cluster.send_signal(signal.SIGINT)
        assert cluster.wait(60) == 0
    assert len(started) == 6
    assert not any(process.is_running() for process in started)


@pytest.mark.usefixtures("services")
def test_make_cluster_names_a_missing_program(tmp_path):
    with make_cluster(stderr=subprocess.PIPE, env={"PATH": str(tmp_path)}) as cluster:
        (line,) = cluster.stderr.read().splitlines()
    assert "needs the program " in line
    assert cluster.returncode == 1
