"""What each suite starts from: a model server, and a Planter with its cost ceiling on."""

import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil

from tests.bench.model import FILES
from tests.support.pages import Person
from tests.support.planter import Planter
from tests.support.rig import PRICED

HERE = Path(__file__).parent
ROOMY = {
    "normal_event_count": 4096,
    "normal_event_bytes": 64_000_000,
    "capability_argument_bytes": 4_000_000,
    **{f"{side}_capability_calls{part}": 2048 for side in ("workflow", "mission") for part in ("", "_per_name")},
}


class Stage(ExitStack):
    def __init__(self, folder, peer_python):
        super().__init__()
        self.folder, self.peer_python = folder, peer_python
        _, self.model_origin = self.serve(sys.executable, "-P", HERE / "model.py")
        self.planter = Planter(folder, SimpleNamespace(url=f"{self.model_origin}/v1"))
        self.callback(self.planter.stop)
        self.planter.configure({"llm_cost_microusd": 10**10}, **PRICED)
        self.tenant = self.planter.tenant()
        for number in range(FILES):
            (self.tenant.workspace / f"file{number}.txt").write_text(
                f"Line of file {number}, about as long as code.\n" * 55
            )
        self.reader = self.tenant.agent(
            {"max_steps": 2000}, budget={"tokens": 10**9, "wall_seconds": 900}, limits=ROOMY
        )
        self.tenant.start(self.reader, orders(2)).ended()

    def serve(self, *command):
        """Start a server that prints its address."""
        process = self.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        self.callback(process.kill)
        return process, process.stdout.readline().strip()

    def administrator(self):
        return Person(self.planter, self.planter.sign_in_link())

    def model_state(self):
        return httpx.get(f"{self.model_origin}/state", trust_env=False).json()


def orders(reads, pause_ms=0, name=""):
    return f"reads={reads} pause={pause_ms} {name}"


def family(process):
    return [root := psutil.Process(process.pid), *root.children(recursive=True)]


def cpu_ms(process):
    return 1000 * sum(sum(member.cpu_times()[:4]) for member in family(process))


def megabytes(process):
    """Pages that several processes share count once."""
    return sum(member.memory_full_info().pss for member in family(process)) / 1e6


def median_ms(action, times=7):
    def once():
        started = time.perf_counter()
        action()
        return 1000 * (time.perf_counter() - started)

    return statistics.median(once() for _ in range(times))
