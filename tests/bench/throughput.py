"""CPU per run through the API. A run is one request, streamed to its end."""

import asyncio
import statistics
import time
import uuid
from dataclasses import dataclass

import aiohttp
import psutil

from tests.bench.model import ANSWER
from tests.bench.stage import HERE, cpu_ms, orders


@dataclass
class Server:
    process: object
    url: str
    request: object

    async def run_many(self, task, runs, at_once):
        """CPU ms per run, runs a second, and resident MB at the end."""
        places = asyncio.Semaphore(at_once)

        async def one(http):
            async with places, http.post(self.url, **self.request(task)) as response:
                stream = await response.text()
            assert ANSWER in stream and "Line of file 0" in stream, stream[-400:]

        timeout = aiohttp.ClientTimeout(total=1800)
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=timeout) as http:
            cpu, started = cpu_ms(self.process), time.perf_counter()
            await asyncio.gather(*(one(http) for _ in range(runs)))
        resident = psutil.Process(self.process.pid).memory_info().rss / 1e6
        return (cpu_ms(self.process) - cpu) / runs, runs / (time.perf_counter() - started), resident


def planter_of(stage):
    body, headers = (
        {"bundle": stage.reader, "workspace": "work", "stream": True},
        {"authorization": f"Bearer {stage.tenant.key}"},
    )
    url = f"{stage.planter.url}/v1{stage.tenant.path}/runs"
    return Server(stage.planter.process, url, lambda task: {"json": body | {"text": task}, "headers": headers})


def peer_of(stage, saves):
    process, origin = stage.serve(
        stage.peer_python, HERE / "peer.py", f"{stage.model_origin}/v1", stage.tenant.workspace, saves
    )
    form = {"stream": "true"}
    peer = Server(
        process,
        f"{origin}/agents/reader/runs",
        lambda task: {"data": form | {"message": task, "session_id": uuid.uuid4().hex}},
    )
    asyncio.run(peer.run_many(orders(2), 5, 5))
    return peer


def measure(stage):
    servers = {"Planter": planter_of(stage)}
    if stage.peer_python:
        servers |= {f"the peer, saving {saves}": peer_of(stage, saves) for saves in ("each-step", "at-end")}
    for reads, runs, at_once in (5, 200, 50), (5, 60, 1), (1, 200, 50), (50, 20, 20):
        rounds = [
            [asyncio.run(each.run_many(orders(reads), runs, at_once))[0] for each in servers.values()] for _ in range(3)
        ]
        ours, *theirs = map(statistics.median, zip(*rounds, strict=True))
        others = "".join(
            f"; {name}: {cpu:.1f} ms ({cpu / ours:.1f}x)" for name, cpu in zip(list(servers)[1:], theirs, strict=True)
        )
        yield f"{reads} reads, {at_once} at once", f"{ours:.1f} ms{others}"
    for name, server in list(servers.items())[:2]:
        _, rate, resident = asyncio.run(server.run_many(orders(5, 200), 1000, 1000))
        yield f"1,000 at once, 200 ms a reply: {name}", f"{rate:.0f} runs a second, {resident:.0f} MB"
