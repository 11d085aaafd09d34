import json
import socket
import sqlite3
import statistics
import subprocess
import sys
import time

import httpx
import psutil
import pytest

from tests.faults.support import Held, start_waiting, whole_ending
from tests.support.model_server import answer, look
from tests.support.planter import ROOT
from tests.support.rig import workflow_files
from tests.support.waiting import wait_for

MB = 2**20
FIREHOSE = """
import django; django.setup()
from console.management.commands.serve import listen
from console.server.process import tune_process
tune_process()
from console.server import daphne as server

async def firehose(scope, receive, send):
    await receive()
    await send({"type": "websocket.accept"})
    for _ in range(300):
        await send({"type": "websocket.send", "text": "x" * 2**20})

server.STALL_SECONDS = 3
listener = listen("127.0.0.1", 0)
port = listener.getsockname()[1]
server.PlanterServer(firehose, listener, lambda: print(port, flush=True)).run()
"""


def peak_memory(process):
    with open(f"/proc/{process.pid}/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


def stalled_reader(port, *head):
    reader = socket.create_connection(("127.0.0.1", int(port)), timeout=30)
    reader.sendall("\r\n".join([*head, f"Host: 127.0.0.1:{port}", "", ""]).encode())
    assert reader.recv(12, socket.MSG_WAITALL).endswith((b"200", b"101"))
    return reader


def test_tenants_take_turns_and_one_with_no_live_run_always_starts(start_priced, model):
    planter = start_priced(PLNT_MAX_LIVE_RUNS="3", PLNT_MAX_QUEUED_RUNS="5")
    heavy, light, late = (planter.tenant() for _ in range(3))
    bundles = {tenant: tenant.agent() for tenant in (heavy, light, late)}
    held = Held(answer())
    start_waiting(heavy, held, bundle=bundles[heavy])
    for tenant in heavy, light:
        start_waiting(tenant, bundle=bundles[tenant])
    queued = [(tenant, model.script(answer())) for tenant in (heavy, heavy, heavy, light, light)]
    runs = [tenant.start(bundles[tenant], script) for tenant, script in queued]
    assert heavy.post_run(bundles[heavy]).status_code == 429
    assert late.start(bundles[late], model.script(answer())).ended()["outcome"] == "ok"
    assert {run.now()["status"] for run in runs} == {"queued"}
    held.go.set()
    assert {run.ended()["outcome"] for run in runs} == {"ok"}
    served = [tenant for tenant, _ in sorted(queued, key=lambda each: each[1].heard[0].at)]
    assert served == [heavy, light, heavy, light, heavy]


def test_beside_a_heavy_tenant_a_short_run_takes_at_most_three_times_as_long(start_priced, model):
    planter = start_priced(PLNT_MAX_LIVE_RUNS="15", PLNT_MAX_QUEUED_RUNS="5")
    heavy, light = planter.tenant(), planter.tenant()
    batch, short = heavy.agent(), light.agent()
    steps = [look(f"{name}.txt", delay=1) for name in "abcdefgh"]

    def seconds():
        started = time.monotonic()
        assert light.start(short, model.script(look(delay=0.2), answer(delay=0.2))).ended()["outcome"] == "ok"
        return time.monotonic() - started

    alone = statistics.median(seconds() for _ in range(3))
    for _ in range(20):
        heavy.start(batch, model.script(*steps, answer()))
    assert heavy.post_run(batch).status_code == 429
    assert statistics.median(seconds() for _ in range(3)) <= 3 * alone


def test_a_message_or_input_that_can_never_be_sent_is_refused_before_any_work(tenant):
    reviewer, large = tenant.agent(), "é" * 140_000
    flow = tenant.install(workflow_files("async def run(input):\n    return len(input['log'])"))
    small = tenant.install(workflow_files("async def run(input): ...", limits={"workflow_heap_words": 30_000}))
    for bundle, body, limit in [
        (reviewer, {"text": large}, "capability_argument_bytes"),
        (reviewer, {"text": None, "input": {"log": large}}, "capability_argument_bytes"),
        (small, {"text": None, "input": {"log": large}}, "workflow_heap_words"),
    ]:
        refused = tenant.post_run(bundle, **body)
        assert refused.status_code == 422 and limit in refused.json()["error"]["message"]
    assert tenant.api.get(f"{tenant.path}/runs").json()["runs"] == []
    record = tenant.start(flow, None, input={"log": large}).ended()
    assert record["result"] == len(large) > len(record["message"])


def test_runs_past_the_limit_queue_in_order_can_be_killed_and_then_are_refused(start_priced, model):
    tenant = start_priced(PLNT_MAX_LIVE_RUNS="1", PLNT_MAX_QUEUED_RUNS="3").tenant()
    bundle, held = tenant.agent(), Held(answer())
    start_waiting(tenant, held, bundle=bundle)
    scripts = [model.script(answer()) for _ in range(3)]
    first, second, third = queued = [tenant.start(bundle, script) for script in scripts]
    assert {run.now()["status"] for run in queued} == {"queued"}
    refused = tenant.post_run(bundle)
    assert (refused.status_code, refused.json()["error"]["code"]) == (429, "host/overloaded")
    assert int(refused.headers["retry-after"]) > 0
    assert second.kill()
    assert whole_ending(second)["outcome"] == "killed"
    assert not any(script.heard for script in scripts)
    held.go.set()
    assert [whole_ending(run)["outcome"] for run in (first, third)] == ["ok", "ok"]
    assert scripts[0].heard[0].at < scripts[2].heard[0].at
    assert not scripts[1].heard


@pytest.mark.sqlite
def test_a_stalled_stream_costs_bounded_memory_and_can_go_on(start_priced, model):
    planter = start_priced()
    tenant = planter.tenant()
    run = tenant.start(tenant.agent(), model.script(answer()))
    run.ended()
    first, payload = len(run.events()) + 1, json.dumps({"output": "x" * 100_000})
    with sqlite3.connect(planter.home / "planter.sqlite3") as database:
        database.executemany(
            "INSERT INTO runs_event (session_id, seq, ts, run_id, agent_id, kind, payload)"
            " VALUES (?, ?, 0, ?, 'a', 'tool_result', ?)",
            ((run.session_id, seq, run.id, payload) for seq in range(first, 1501)),
        )
    before = peak_memory(planter.process)
    request = f"GET /v1{run.session}/stream?until_idle=1 HTTP/1.0", f"Authorization: Bearer {tenant.key}"
    with stalled_reader(planter.port, *request) as reader:
        time.sleep(2)
        ids = [int(line[4:]) for line in reader.makefile("rb") if line.startswith(b"id: ")]
    assert ids == list(range(1, 1501))
    assert peak_memory(planter.process) - before < 50 * MB
    resumed = tenant.api.get(f"{run.session}/stream?until_idle=1", headers={"last-event-id": "1499"})
    assert resumed.text.startswith("id: 1500\n")


def test_a_stalled_socket_costs_bounded_memory_and_is_dropped(installation):
    installation.command("signin")
    env = installation.env | {"DJANGO_SETTINGS_MODULE": "console.settings"}
    upgrade = "Upgrade: websocket", "Connection: Upgrade", "Sec-WebSocket-Version: 13"
    request = "GET / HTTP/1.1", *upgrade, f"Sec-WebSocket-Key: {'A' * 22}=="
    with subprocess.Popen([sys.executable, "-c", FIREHOSE], cwd=ROOT, env=env, stdout=subprocess.PIPE) as server:
        try:
            port, before = int(server.stdout.readline()), peak_memory(server)
            with stalled_reader(port, *request) as reader:
                received = 0
                while received < 100 * MB:  # More than any buffer holds, so the valve opens again.
                    received += len(reader.recv(MB) or pytest.fail("dropped while it was reading"))
                connections = psutil.Process(server.pid).net_connections
                wait_for(lambda: not any(each.raddr == reader.getsockname() for each in connections()))
            assert peak_memory(server) - before < 50 * MB
        finally:
            server.kill()


@pytest.mark.parametrize("declared", [True, False], ids=["content-length", "chunked"])
def test_a_very_large_body_costs_bounded_memory(start_planter, declared):
    planter = start_planter()
    assert planter.admin.get("/health").status_code == 200
    before, headers = peak_memory(planter.process), {"content-length": str(200 * MB)} if declared else {}
    for path, statuses in ("/v1/bundles", {413}), ("/playground/", {400, 403, 413}):
        body = (b"x" * MB for _ in range(200))
        response = httpx.post(planter.url + path, content=body, headers=headers, timeout=60, trust_env=False)
        assert response.status_code in statuses
    assert peak_memory(planter.process) - before < 80 * MB
