"""Hundreds of jobs on a cluster whose parts keep failing. `make test-storm` runs it, and prints the figures."""

import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.faults.support import charged, sql, through, whole_ending
from tests.support.model_server import answer, call, look
from tests.support.planter import RemoteRun, streamed
from tests.support.waiting import wait_for

pytestmark = pytest.mark.storm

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


def patiently(request):
    """A 503 is the answer while the database is away."""
    return wait_for(lambda: (response := request()).status_code != 503 and [response.raise_for_status()])[0]


def see_through(door, bundle, script):
    """Each run of the job, with the events that its stream gave. A run that is lost is continued."""
    started = patiently(lambda: door.post_run(bundle, script, headers={"idempotency-key": script.cue})).json()
    runs = [RemoteRun(door, **started)]
    while True:
        stream = patiently(lambda: door.api.get(f"{runs[0].session}/stream?until_idle=1"))
        seen = [event for event in streamed(stream.text) if "seq" in event]
        if seen[-1]["run_id"] != runs[-1].id:  # The answer to a Continue was lost with the database.
            runs.append(RemoteRun(door, runs[0].session_id, seen[-1]["run_id"]))
        if seen[-1]["payload"]["outcome"] != "lost":
            return runs, seen
        if (response := runs[-1].post_continue()).is_success:
            runs.append(RemoteRun(door, runs[0].session_id, response.json()["run_id"]))


def a_job(model, chance):
    """Its model goes by the conversation, so a request that is sent again gets the same reply."""
    turns = []
    for number, name in enumerate("abcd"[: chance.randint(1, 4)]):
        append = {"path": "log.txt", "old": "END", "new": f"write {number}\nEND"}
        turn = call("edit_file", append) if chance.random() < 0.4 else look(f"{name}.txt")
        turns.append(replace(turn, delay=chance.random()))
    turns.append(answer())
    script = model.script(lambda body: turns[sum(message["role"] == "assistant" for message in body["messages"])])
    return script, turns


def check(runs, seen, script, turns, struck_at):
    """Returns the job's records."""
    records = [whole_ending(run) for run in runs]
    assert seen == runs[0].events() and records[-1]["outcome"] == "ok"
    assert all(run.id in struck_at for run in runs[:-1])
    # A request goes again only if its run was lost before the reply was stored.
    assert sum(event["kind"] == "model_result" for event in seen) == len(turns)
    assert len(script.heard) <= len(turns) + len(runs) - 1
    assert sum(map(charged, records)) >= len(script.heard) * PRICE_OF_A_CALL
    patch = runs[0].api.get(f"{runs[0].session}/patch").text
    unknown = sum(event["payload"].get("unknown", False) for event in seen)
    writes = [number for number, turn in enumerate(turns[:-1]) if turn.calls[0][0] == "edit_file"]
    counts = [patch.count(f"+write {number}\n") for number in writes]
    assert max(counts, default=0) <= 1 and counts.count(0) <= unknown
    return records


def test_the_guarantees_hold_through_a_storm_of_faults(start_cluster, services, model):
    chance = random.Random(SEED)
    planter = start_cluster(workers=3, PLNT_READ_ONLY="0", PLNT_LEASE_SECONDS="15")
    tenant = planter.tenant()
    (tenant.workspace / "log.txt").write_text("END\n")
    planter.admin.patch(tenant.path, json={"daily_microusd": 10**12}).raise_for_status()
    bundle = tenant.agent({"tools": ["read_file", "edit_file"]}, budget={"wall_seconds": 300})
    doors = tenant, through(planter.serve()[1], tenant)
    jobs = [a_job(model, chance) for _ in range(RUNS)]
    saboteur, began = Saboteur(planter, services, chance), time.monotonic()
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = []
        for fault in chance.sample(FAULTS, len(FAULTS)):
            wave = [script for script, _ in jobs[len(clients) :][: RUNS // len(FAULTS)]]
            clients += [pool.submit(see_through, chance.choice(doors), bundle, script) for script in wave]
            wait_for(lambda wave=wave: sum(bool(script.heard) for script in wave) > len(wave) / 2, 120)
            getattr(saboteur, fault)()
        watched = [client.result(120) for client in clients]
    for recovery in saboteur.recoveries:
        recovery.join()
    time.sleep(2)  # For the last worker that woke to do its worst.

    struck_at = saboteur.struck_at
    records = [each for done, job in zip(watched, jobs, strict=True) for each in check(*done, *job, struck_at)]
    events = [event for _, seen in watched for event in seen]
    closings = [event["ts"] - struck_at[event["run_id"]] for event in events if event["kind"] == "run_error"]
    requests, total = sum(len(script.heard) for script, _ in jobs), sum(map(charged, records))
    print(
        f"\n{RUNS} jobs in {time.monotonic() - began:.0f} s: {dict(Counter(record['outcome'] for record in records))}",
        f"faults: {dict(Counter(FAULTS))}",
        f"{requests} requests, billed {requests * PRICE_OF_A_CALL} microUSD, charged {total}",
        f"writes of unknown result: {sum(event['payload'].get('unknown', False) for event in events)}",
        f"slowest closing: {max(closings):.1f} s",
        sep="\n",
    )
    assert max(closings) < 30
    assert sql(planter, "SELECT count(*) FROM runs_run") == [(len(records),)]
    assert tenant.api.get(tenant.path).json()["charged_this_month_microusd"] == total
