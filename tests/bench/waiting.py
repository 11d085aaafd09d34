"""Waiting for a person, and going on where a run stopped."""

import time
from concurrent.futures import ThreadPoolExecutor

from tests.bench.stage import ROOMY, cpu_ms, megabytes, orders
from tests.support.waiting import wait_for

WAITING_RUNS = 10_000


def _continue_a_long_run(stage, steps):
    tenant, runtime = stage.tenant, {"max_steps": steps, "wrap_up": False}
    bundle = tenant.agent(runtime, budget={"tokens": 10**9, "wall_seconds": 900}, limits=ROOMY)
    stopped = tenant.start(bundle, orders(steps))
    assert stopped.ended(600)["outcome"] == "max_steps"
    asked_at = time.time()
    run = stopped.continued()
    assert run.ended()["usage"]["model_calls"] == 1
    first = next(event for event in run.events() if (event["run_id"], event["kind"]) == (run.id, "model_call"))
    return 1000 * (first["ts"] - asked_at)


def _idle_cpu(process, seconds=5):
    before = cpu_ms(process)
    time.sleep(seconds)
    return (cpu_ms(process) - before) / seconds


def measure(stage):
    for steps in 50, 500, 1000:
        yield (
            f"Continue after {2 * steps:,} calls, to the first new one",
            f"{_continue_a_long_run(stage, steps):.0f} ms",
        )
    tenant, server = stage.tenant, stage.planter.process

    def park(count):
        def one(_):
            return tenant.start(stage.reader, orders(1), approve=["read_file"])

        with ThreadPoolExecutor(8) as pool:
            runs = list(pool.map(one, range(count)))
        wait_for(lambda: all(run.now()["status"] == "waiting" for run in runs[-50:]), 120)
        return runs

    park(200)
    before = f"{megabytes(server):.0f} MB, {_idle_cpu(server):.0f} ms of CPU a second"
    run = park(WAITING_RUNS - 200)[0]
    yield "200 waiting runs, idle", before
    yield (
        f"{WAITING_RUNS:,} waiting runs, idle",
        f"{megabytes(server):.0f} MB, {_idle_cpu(server):.0f} ms of CPU a second",
    )
    approval, asked_at = run.waiting()[0], time.time()
    run.decide(approval).raise_for_status()
    assert run.ended()["outcome"] == "ok"
    called = next(event for event in run.events() if event["kind"] == "tool_call")
    yield "From Allow to the call, among those", f"{1000 * (called['ts'] - asked_at):.0f} ms"
