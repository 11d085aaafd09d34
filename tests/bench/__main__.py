import argparse
import os
import platform
import tempfile
from pathlib import Path

from tests.bench import bill, commands, compare, files, gateway, live, pages, programs, spend, throughput, waiting
from tests.bench.stage import Stage

MODULES = bill, throughput, gateway, live, waiting, commands, pages, compare, spend, programs, files
SUITES = {module.__name__.rpartition(".")[2]: module for module in MODULES}


def main():
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description="Times each feature through each interface.")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: all)")
    parser.add_argument("--peer", metavar="PYTHON", help="a Python that has tests/bench/peer-requirements.txt")
    options = parser.parse_args()
    if unknown := set(options.suites) - SUITES.keys():
        parser.error(f"no such suite: {', '.join(unknown)}")
    print(f"Python {platform.python_version()} on {os.cpu_count()} cores, {platform.machine()}")
    for name in options.suites or SUITES:
        print(f"\n{SUITES[name].__doc__}\n")
        with tempfile.TemporaryDirectory() as folder, Stage(Path(folder), options.peer) as stage:
            for what, figure in SUITES[name].measure(stage):
                print(f"| {what} | {figure} |", flush=True)


main()
