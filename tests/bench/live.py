"""How soon a kill reaches the model, and an event reaches a page."""

import asyncio
import re
import statistics
import time

import aiohttp

from tests.bench.stage import cpu_ms, orders
from tests.support.waiting import wait_for


def kill_delays(stage, number, label):
    """From sending the request until the model server sees its connection close."""
    asked = {}
    for index in range(number):
        task = orders(0, 600_000, f"{label}{index}")
        run = stage.tenant.start(stage.reader, task)
        wait_for(lambda task=task: task in stage.model_state()["waiting"])
        asked[task] = time.time()
        run.kill()
    hung_up = wait_for(lambda: (seen := stage.model_state()["hung_up"]).keys() >= asked.keys() and seen)
    return [1000 * (hung_up[task] - at) for task, at in asked.items()]


async def watch(stage, run, cookies, watchers):
    """When the first watcher first had each seq."""
    headers = {"origin": stage.planter.url, "cookie": "; ".join(f"{name}={value}" for name, value in cookies.items())}

    async def one(http):
        arrivals = {}
        async with http.ws_connect(f"{run.page}socket/", headers=headers) as socket:
            await socket.send_json({"after": 0})
            async for message in socket:
                if cursor := re.search(r'id="cursor" data-seq="(\d+)"', message.data):
                    arrivals[int(cursor[1])] = time.time()
        return arrivals

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        return (await asyncio.gather(*(one(http) for _ in range(watchers))))[0]


def measure(stage):
    yield "Kill to model hang-up, idle", f"{statistics.median(kill_delays(stage, 30, 'idle')):.1f} ms median"
    cookies = dict(stage.administrator().cookies)
    asyncio.run(watch(stage, stage.tenant.start(stage.reader, orders(1)), cookies, 1))  # Loads the templates.
    for watchers in 1, 100:
        cpu = cpu_ms(stage.planter.process)
        run = stage.tenant.start(stage.reader, orders(40, 130))
        arrivals = asyncio.run(watch(stage, run, cookies, watchers))
        cpu = cpu_ms(stage.planter.process) - cpu
        delays = [
            1000 * (min(at for seq, at in arrivals.items() if seq >= e["seq"]) - e["ts"]) for e in run.events()[40:]
        ]
        yield (
            f"Event to WebSocket client, {watchers} watching",
            f"{statistics.median(delays):.1f} ms median; {cpu:.0f} ms of CPU for the run",
        )
    busy = [stage.tenant.start(stage.reader, orders(1500, 1000)) for _ in range(300)]
    delays = kill_delays(stage, 100, "busy")
    assert all(run.kill() for run in busy)
    percentile = statistics.quantiles(delays, n=100, method="inclusive")[98]
    yield (
        "Kill to model hang-up, 300 runs each a step a second",
        f"{statistics.median(delays):.1f} ms median, {percentile:.0f} ms at the 99th percentile",
    )
