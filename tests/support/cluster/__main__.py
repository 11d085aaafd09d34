"""`make cluster`: PostgreSQL, Redis, two web processes and two workers on loopback, until Ctrl-C."""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from tests.support.cluster.services import CannotStart, end, interrupt_on_termination, throwaway_services

Process = subprocess.Popen[str]


def main() -> None:
    argparse.ArgumentParser("make cluster", description=__doc__).parse_args()
    interrupt_on_termination()
    try:
        with throwaway_services() as (postgres, redis), tempfile.TemporaryDirectory(prefix="planter-") as home:
            own = {"PLNT_HOME": home, "PLNT_URL": "", "DATABASE_URL": postgres.url, "REDIS_URL": redis.url}
            with _planter_processes({"PLNT_DRAIN_SECONDS": "0", **os.environ, **own}) as processes:
                _greet(processes)
                signal.pause()
    except CannotStart as error:
        sys.exit(f"planter: the cluster cannot start: {error}")
    except KeyboardInterrupt:
        print("\nStopped.")


@contextlib.contextmanager
def _planter_processes(env: dict[str, str]) -> Iterator[list[Process]]:
    processes: list[Process] = []
    try:
        for words in 2 * [["serve", "--port", "0"]] + 2 * [["worker"]]:
            command = [sys.executable, "-c", "from console.cli import main; main()", *words]
            processes.append(
                subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True, start_new_session=True)
            )
        yield processes
    finally:
        end(processes)


def _greet(processes: list[Process]) -> None:
    first, second, *workers = processes
    address, _, link = (_last_word(first) for _ in range(3))
    lines = [
        f"Web process    {address}  (process {first.pid})",
        f"Web process    {_last_word(second)}  (process {second.pid})",
        *(f"Worker         process {_last_word(worker)}" for worker in workers),
        f"Sign in once   {link}",
        "Press Ctrl-C to stop. The cluster's data is removed then.",
    ]
    print("\n".join(lines), flush=True)


def _last_word(process: Process) -> str:
    """Of the next line that it prints."""
    if process.stdout and (words := process.stdout.readline().split()):
        return str(words[-1])
    raise CannotStart("one of its processes failed, as shown above")


main()
