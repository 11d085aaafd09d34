import contextlib
import resource
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.faults.support import Held, charged, start_waiting, whole_ending
from tests.kernel.tool_servers.support import PATIENT, is_running, rough
from tests.support.model_server import answer, hang, look
from tests.support.planter import RemoteRun, streamed
from tests.support.waiting import wait_for

pytestmark = pytest.mark.sqlite


def database(planter):
    return contextlib.closing(sqlite3.connect(planter.home / "planter.sqlite3", isolation_level=None, timeout=30))


@contextlib.contextmanager
def locked_database(planter):
    with database(planter) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


@contextlib.contextmanager
def full_disk(planter):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.prlimit(planter.process.pid, resource.RLIMIT_FSIZE, (0, before[1]))
    yield
    resource.prlimit(planter.process.pid, resource.RLIMIT_FSIZE, before)


def terminate(planter):
    planter.process.terminate()
    assert planter.process.wait(10) == 0


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_stopped_server_s_run_is_lost_and_charged_and_the_session_goes_on(start_priced, model, number):
    planter = start_priced()
    run, script = start_waiting(planter.tenant(), look())
    seen = run.events()
    planter.process.send_signal(number)
    planter.process.wait(10)
    planter.start()
    record = whole_ending(run)
    assert (record["outcome"], len(script.heard)) == ("lost", 2)
    assert charged(record) >= record["receipts"][1]["reserved_microusd"] > 0
    assert run.events()[: len(seen)] == seen
    assert whole_ending(run.then(model.script(answer())))["outcome"] == "ok"


def test_serve_exits_in_time_with_a_thousand_live_runs(start_priced, model):
    planter = start_priced()
    tenant, script = planter.tenant(), model.script(hang())
    bundle = tenant.agent(limits={"run_duration_ms": 600_000, "workflow_timeout_ms": 600_000})
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: tenant.start(bundle, script), range(1000)))
    wait_for(lambda: len(script.heard) == 1000)
    terminate(planter)
    with database(planter) as connection:
        endings = "SELECT outcome, count(*) FROM runs_run WHERE charged_microusd > 0 GROUP BY 1"
        assert connection.execute(endings).fetchall() == [("lost", 1000)]
    assert planter.log.read_text() == ""


def test_serve_exits_in_time_with_a_locked_database(start_priced):
    planter = start_priced()
    run, _ = start_waiting(planter.tenant())
    with locked_database(planter):
        terminate(planter)
    planter.start()
    assert whole_ending(run)["outcome"] == "lost"


def test_serve_exits_in_time_with_a_tool_server_that_is_slow_to_close(start_planter, model):
    planter = start_planter()
    tenant = planter.tenant()
    slow = {"source": "mcp", "transport": rough("linger", "deaf"), "tools": {"act": {"effect": "read"}}}
    planter.configure(PATIENT, install={"docs": slow | {"tenants": [tenant.id]}})
    limits = {"run_duration_ms": 120_000, "workflow_timeout_ms": 120_000}
    run = tenant.start(tenant.agent({"tools": ["act"]}, limits=limits), model.script(answer()))
    wait_for(lambda: any(event["kind"] == "model_result" for event in run.events()))
    children = psutil.Process(planter.process.pid).children(recursive=True)
    terminate(planter)
    assert children
    assert wait_for(lambda: not any(is_running(child.pid) for child in children))
    planter.start()
    assert whole_ending(run)["outcome"] == "lost"  # Its ending had to wait for the tool server, and could not.


@pytest.mark.parametrize("fault", [full_disk, locked_database])
def test_a_database_that_cannot_be_written_stops_runs_before_they_spend_more(start_priced, model, fault):
    planter = start_priced()
    tenant, held = planter.tenant(), Held(look())
    bundle = tenant.agent(limits={"run_duration_ms": 120_000, "workflow_timeout_ms": 120_000})
    run, script = start_waiting(tenant, held, bundle=bundle)
    with fault(planter):
        held.go.set()
        for _ in range(2):  # The second shows that the run has had its turn at the database too.
            refused = tenant.post_run(bundle, script)
            assert (refused.status_code, refused.json()["error"]["code"]) == (503, "host/storage_failed")
    record = whole_ending(run)
    assert (record["error"]["code"], len(script.heard)) == ("host/storage_failed", 1)
    assert charged(record) == 30 * 2 + 10 * 10
    assert whole_ending(run.then(model.script(answer())))["outcome"] == "ok"


def test_a_kill_takes_effect_while_the_database_is_locked_and_writers_wait(start_priced):
    planter = start_priced()
    tenant = planter.tenant()
    bundle = tenant.agent()
    run, script = start_waiting(tenant, bundle=bundle)
    with ThreadPoolExecutor(12) as writers, locked_database(planter):
        for _ in range(12):
            writers.submit(tenant.api.post, f"{tenant.path}/sessions", json={"bundle": bundle})
        time.sleep(0.5)
        assert tenant.api.post(f"{run.session}/kill", timeout=8).json()["killed"]  # A writer gives up after 10 s.
        assert wait_for(lambda: script.heard[0].hung_up_at, 1)
    assert whole_ending(run)["outcome"] == "killed"
    with database(planter) as connection:
        assert connection.execute("SELECT subject FROM runs_auditentry WHERE action = 'run.kill'").fetchall() == [
            (run.id,)
        ]


def start_command(planter, model):
    """A `planter run` that waits for the model, and its run, given to a tenant so that the API reaches it."""
    tenant, script = planter.tenant(), model.script(look(), hang())
    process = planter.launch("run", "code-reviewer", script.cue, "--workspace", tenant.workspace, "--json")
    wait_for(lambda: len(script.heard) == 2)
    with database(planter) as connection:
        for table in "runs_session", "runs_run":
            connection.execute(f"UPDATE {table} SET tenant_id = ?", [tenant.id])
        return process, RemoteRun(tenant, *connection.execute("SELECT session_id, id FROM runs_run").fetchone())


@pytest.mark.parametrize("outcome", ["killed", "lost"])
def test_a_command_s_run_is_watched_and_ended_through_the_server(start_priced, model, outcome):
    planter = start_priced()
    process, run = start_command(planter, model)
    with run.api.stream("GET", f"{run.session}/stream", params={"until_idle": 1}) as response:
        assert run.now()["status"] == "running"
        run.kill() if outcome == "killed" else process.kill()
        assert streamed(response.read().decode()) == run.events()
    assert whole_ending(run)["outcome"] == outcome
    assert process.wait(30) != 0
