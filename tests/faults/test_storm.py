"""Hundreds of runs on a cluster whose parts keep failing. `pytest -s` prints the figures."""

import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.faults.support import charged, sql, through, whole_ending
from tests.support.model_server import answer, look
from tests.support.planter import RemoteRun, streamed
from tests.support.waiting import wait_for

SEED, RUNS, CLIENTS = 8, 600, 60
FAULTS = 3 * ["kill"] + 2 * ["long_pause", "short_pause", "restart_redis"] + ["restart_postgresql"]
PRICE_OF_A_CALL = 30 * 2 + 10 * 10  # The model server bills each request that it hears, answered or not.


class Saboteur:
    def __init__(self, planter, services, chance):
        self._planter, (self._postgresql, self._redis), self._chance = planter, services, chance
        self._well = list(planter.workers)
        self.struck_at = {}  # By run.
        self.recoveries = []

    def kill(self):
        self._strike(signal.SIGKILL)
        self._later(lambda: self._well.append(self._planter.add_worker()))

    def long_pause(self):
        self._pause(seconds=22)

    def short_pause(self):
        self._pause(seconds=2)

    def restart_redis(self):
        self._restart(self._redis)

    def restart_postgresql(self):
        self._restart(self._postgresql)

    def _restart(self, service):
        service.stop()
        time.sleep(1)
        service.start()

    def _pause(self, seconds):
        worker = self._strike(signal.SIGSTOP)
        self._later(lambda: (worker.send_signal(signal.SIGCONT), self._well.append(worker)), seconds)

    def _strike(self, number):
        wait_for(lambda: len(self._well) > 1, 60)
        worker = self._well.pop(self._chance.randrange(len(self._well)))
        worker.send_signal(number)
        now = time.time()
        own = "SELECT run.id FROM runs_run run JOIN runs_runner ON runs_runner.id = runner WHERE name LIKE %s"
        self.struck_at |= {run_id: now for (run_id,) in sql(self._planter, own, f"%, process {worker.pid}")}
        return worker

    def _later(self, recover, seconds=0):
        self.recoveries.append(threading.Timer(seconds, recover))
        self.recoveries[-1].start()


def start_and_watch(door, bundle, script):
    def accepted():
        response = door.post_run(bundle, script, headers={"idempotency-key": script.cue})
        return response.status_code != 503 and response.raise_for_status().json()

    run = RemoteRun(door, **wait_for(accepted))
    stream = wait_for(lambda: (r := door.api.get(f"{run.session}/stream?until_idle=1")).status_code != 503 and r.text)
    return run, [event for event in streamed(stream) if "seq" in event]


def test_the_guarantees_hold_through_a_storm_of_faults(start_cluster, services, model):
    chance = random.Random(SEED)
    planter = start_cluster(workers=3)
    tenant = planter.tenant()
    sql(planter, "UPDATE runs_tenant SET daily_microusd = 1e12")
    bundle = tenant.agent(limits={"run_duration_ms": 300_000, "workflow_timeout_ms": 300_000})
    doors = tenant, through(planter.serve()[1], tenant)
    scripts = [
        model.script(*(look(f"{n}.txt", delay=chance.random()) for n in "abcd"[: chance.randint(1, 4)]), answer())
        for _ in range(RUNS)
    ]
    saboteur, began = Saboteur(planter, services, chance), time.monotonic()
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = []
        for fault in chance.sample(FAULTS, len(FAULTS)):
            wave = scripts[len(clients) :][: RUNS // len(FAULTS)]
            clients += [pool.submit(start_and_watch, chance.choice(doors), bundle, script) for script in wave]
            wait_for(lambda wave=wave: sum(bool(script.heard) for script in wave) > len(wave) / 2, 120)
            getattr(saboteur, fault)()
        watched = [client.result(120) for client in clients]
    for recovery in saboteur.recoveries:
        recovery.join()
    time.sleep(2)  # For the last worker that woke to do its worst.

    records = [whole_ending(run) for run, _ in watched]
    for (run, seen), record, script in zip(watched, records, scripts, strict=True):
        assert seen == run.events()
        steps = [len(heard.body["messages"]) for heard in script.heard]
        assert len(set(steps)) == len(steps) <= len(record["receipts"])
        assert charged(record) >= len(steps) * PRICE_OF_A_CALL
        assert record["outcome"] == "ok" or (record["outcome"] == "lost" and run.id in saboteur.struck_at), record
    closings = [seen[-1]["ts"] - saboteur.struck_at[run.id] for run, seen in watched if seen[-2]["kind"] == "run_error"]
    requests, total = sum(len(script.heard) for script in scripts), sum(map(charged, records))
    print(
        f"\n{RUNS} runs in {time.monotonic() - began:.0f} s: {dict(Counter(record['outcome'] for record in records))}",
        f"faults: {dict(Counter(FAULTS))}",
        f"{requests} requests, billed {requests * PRICE_OF_A_CALL} microUSD, charged {total}",
        f"slowest closing: {max(closings):.1f} s",
        sep="\n",
    )
    assert max(closings) < 30
    assert sql(planter, "SELECT count(*) FROM runs_run") == [(RUNS,)]
    assert sql(planter, "SELECT sum(used) FROM runs_allowance WHERE starts_with(key, 'tenant_')")[0][0] >= total
