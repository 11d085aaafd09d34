"""Workspaces of 5,000 and 50,000 files, and search beside ripgrep on real ones, through the API."""

import os
import shutil
import statistics
import subprocess
import sysconfig
import time
from functools import partial

from tests.bench.stage import median_ms, orders
from tests.support.planter import streamed
from tests.support.rig import workflow_files

SEARCHES = "async def run(input):\n    return await search({!r})"
PATTERNS = "no_such_name", "(?i)no_such_name", r"def \w+_nowhere\(", "zzfoo|qqbar|xxbazz", "class HttpResponseGone"


def fill(folder, files):
    for number in range(files):
        package = folder / f"area{number // 2500}" / f"package{number // 50}"
        package.mkdir(parents=True, exist_ok=True)
        (package / f"module{number}.py").write_text(f"def function_{number}(value):\n    return value + 1\n" * 20)


def install_searcher(tenant, pattern):
    workflow = workflow_files(SEARCHES.format(pattern), workflow={"tools": ["search"]}, budget={"wall_seconds": 300})
    return tenant.install(workflow)


def beside_ripgrep(stage):
    """On the installed packages, in turns, so that both meet the same machine."""
    tenant, folder = stage.tenant, stage.folder / "packages"
    shutil.copytree(sysconfig.get_path("purelib"), folder, ignore=shutil.ignore_patterns("__pycache__"))
    stage.planter.admin.post(f"{tenant.path}/workspaces", json={"name": "real", "path": str(folder)}).raise_for_status()
    os.sync()
    count = sum(len(files) for _, _, files in os.walk(folder))
    for pattern in PATTERNS:
        ours = partial(tenant.post_run, install_searcher(tenant, pattern), workspace="real", stream=True)
        theirs = partial(subprocess.run, ["rg", "--line-number", "--hidden", pattern, folder], capture_output=True)
        turns = [(median_ms(ours, 1), median_ms(theirs, 1)) for _ in range(7)]
        run, ripgrep = map(statistics.median, zip(*turns, strict=True))
        yield f"A search for {pattern}, {count:,} real files", f"{run:.0f} ms; ripgrep, {ripgrep:.0f} ms"


def measure(stage):
    if shutil.which("rg"):
        yield from beside_ripgrep(stage)
    planter, tenant = stage.planter, stage.tenant
    planter.stop()
    planter.env["PLNT_READ_ONLY"] = "0"
    planter.start()
    budget = {"wall_seconds": 300}
    searcher = install_searcher(tenant, "no_such_name")
    writer = tenant.agent({"tools": ["write_file"]}, budget=budget)

    def short_run(workspace):
        assert (
            streamed(tenant.post_run(stage.reader, orders(0), workspace=workspace, stream=True).text)[-1]["payload"][
                "outcome"
            ]
            == "ok"
        )

    def with_bystanders(bundle, workspace):
        started, run, others = time.perf_counter(), tenant.start(bundle, orders(0), workspace=workspace), []
        while run.now()["status"] != "stopped":
            others.append(median_ms(lambda: short_run("demo:shop"), 1))
            time.sleep(0.05)
        assert run.now()["outcome"] == "ok"
        took, slowest = time.perf_counter() - started, max(others, default=0)
        return f"{took:.2f} s; the slowest other run meanwhile took {slowest:.0f} ms"

    for files in 5000, 50_000:
        fill(folder := stage.folder / (name := f"files{files}"), files)
        planter.admin.post(f"{tenant.path}/workspaces", json={"name": name, "path": str(folder)}).raise_for_status()
        os.sync()
        time.sleep(3)  # A listing is remembered only once its folders have stopped changing.
        turns = [[median_ms(partial(short_run, each), 1) for each in (name, "demo:shop")] for _ in range(41)]
        large, demo = map(statistics.median, zip(*turns, strict=True))
        yield f"A read-only run of one step, {files:,} files", f"{large:.1f} ms; on a demo, {demo:.1f} ms"
        alone = median_ms(partial(tenant.post_run, searcher, workspace=name, stream=True), 3)
        yield f"A search that matches none, {files:,} files, alone", f"{alone / 1000:.2f} s"
        yield f"A search that matches none, {files:,} files", with_bystanders(searcher, name)
        yield f"A private copy, {files:,} files", with_bystanders(writer, name)
