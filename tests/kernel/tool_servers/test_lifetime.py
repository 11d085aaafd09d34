"""Starting, checking and ending servers."""

import asyncio
import json
import os
import subprocess
import sys

import pytest

from runs.kernel.documents.keyring import Keyring
from runs.kernel.errors import Stop
from runs.kernel.gate.tool_call import ToolUse
from runs.kernel.record.transcript import Branch
from runs.kernel.tool_servers import inspect_server, missing_program, server_tools
from tests.kernel.tool_servers.breaches import CASES
from tests.kernel.tool_servers.support import HERE, drive, install, is_running, results, rough, stdio
from tests.support.rig import agent
from tests.support.waiting import eventually

ROOT = HERE.parents[2]


async def spawn(use):
    return json.loads((await use(do="spawn")).text)


@pytest.mark.parametrize("limit", CASES)
async def test_each_deadline_is_enforced(rig, limit):
    record = await CASES[limit](rig)
    fatal = limit != "provider_cleanup_timeout_ms"
    [breach] = record.of("limit_exceeded")
    assert (breach["limit"], breach["value"], breach["fatal"]) == (limit, 300, fatal)
    assert (record.ending.outcome, record.kinds[-1]) == ("limit" if fatal else "ok", "run_stopped")


async def test_a_server_gets_only_the_environment_that_is_listed(rig, monkeypatch):
    for name in ("PLNT_ADMIN_TOKEN", "LOGNAME", "SHELL", "USER"):
        monkeypatch.setenv(name, "some-value")
    monkeypatch.setenv("TERM", "() { echo a function; }")
    install(rig, rough(env={"MODE": "fast", "TOKEN": {"credential": "docs"}}, cwd=str(rig.workspace)))
    seen = json.loads((await results(rig, {}))[0]["output"])
    assert seen["env"].keys() - {"PATH", "HOME", "LANG", "TMPDIR", "LC_CTYPE"} == {
        "MODE",
        "TOKEN",
        "LOGNAME",
        "SHELL",
        "USER",
    }
    assert (seen["env"]["MODE"], seen["env"]["TOKEN"], seen["cwd"]) == ("fast", "[redacted]", str(rig.workspace))


@pytest.mark.parametrize(
    "transport, words",
    [
        (stdio("no-such-docs-server"), "Install it, or give its full path"),
        (stdio("docs-server --fast"), "its arguments in transport.args"),
        (stdio(str(HERE / "support.py")), "chmod +x"),
        (rough(cwd=str(HERE / "nowhere")), "change the server's Folder"),
    ],
)
async def test_a_program_that_cannot_be_found_names_the_fix(rig, transport, words):
    assert words in missing_program(install(rig, transport))
    error = (await drive(rig)).ending.error
    assert error["code"] == "provider/program_missing" and words in error["message"]


@pytest.mark.parametrize(
    "transport, tool, words",
    [
        (rough(), "erse", "no tool called erse (did you mean erase?)"),
        (rough(), "zzz", "(it has: act, erase)"),
        (stdio("sh", "-c", "echo No licence. >&2; exit 3"), "act", "status 3. Its error output ends:\nNo licence."),
        (stdio("true", "a\0b"), "act", "cannot be run"),
        (stdio("cat"), "act", "did not start"),
    ],
)
async def test_a_server_that_fails_its_check_ends_the_run_with_the_cause(rig, transport, tool, words):
    server = install(rig, transport, [tool])
    ending = (await drive(rig)).ending
    assert ending.outcome == "error" and words in ending.error["message"]
    assert words in (await inspect_server("docs", server, Keyring({}), 30_000)).problem


async def test_the_doctor_passes_a_sound_server_and_times_out_a_silent_one(rig):
    sound, silent = install(rig, rough()), install(rig, stdio("sleep", "600"))
    assert missing_program(sound) is (await inspect_server("docs", sound, Keyring({}), 30_000)).problem is None
    assert "did not answer within 100 ms" in (await inspect_server("docs", silent, Keyring({}), 100)).problem


async def test_a_crash_fails_that_call_and_later_ones_with_the_end_of_stderr(rig):
    install(rig, rough(env={"TOKEN": {"credential": "docs"}}))
    spawned, crashed, later = await results(rig, {"do": "spawn"}, {"do": "crash"}, {})
    assert not crashed["ok"] and later["output"] == crashed["output"]
    assert crashed["output"].startswith("The tool server docs exited with status 1.")
    assert crashed["output"].endswith("Cannot log in with [redacted]") and len(crashed["output"]) < 1200
    assert not any(map(is_running, json.loads(spawned["output"])))


@pytest.mark.parametrize("habits, grace", [((), 30_000), (("linger",), 3000), (("linger", "deaf"), 200)])
async def test_no_process_is_left_after_a_run(rig, habits, grace):
    install(rig, rough(*habits), limits={"provider_cleanup_timeout_ms": grace})
    record = await drive(rig, spawn)
    assert len(record.ending.result) == 3 and not any(map(is_running, record.ending.result))
    assert len(record.of("limit_exceeded")) == ("deaf" in habits)


@pytest.mark.parametrize("stop", [Stop.requested("ann"), Stop.lost("Shutting down.")])
async def test_a_killed_run_gives_its_servers_no_grace(rig, stop):
    pids = []

    async def steps(use):
        pids.extend(await spawn(use))
        await use(do="hang")

    install(rig, rough("linger", "deaf"))
    record = drive(rig, steps)
    await eventually(lambda: pids)
    record.run.stop(stop)
    assert (await record).ending.outcome == stop.stopped
    assert not record.of("limit_exceeded") and not any(map(is_running, pids))


async def test_agents_share_one_server_though_the_first_to_ask_is_cancelled(rig, tmp_path):
    starts, go = tmp_path / "starts", tmp_path / "go"
    wait_then_serve = 'echo $$ >> "$1"; until [ -e "$2" ]; do sleep 0.02; done; shift 2; exec "$@"'
    install(rig, stdio("sh", "-c", wait_then_serve, "sh", str(starts), str(go), sys.executable, *rough()["args"]))

    async def ask(gate):
        tool = (await server_tools(gate, ["act"]))["act"]
        return json.loads((await ToolUse(gate, Branch(gate.run.transcript), tool.name, {}).run(tool, {})).text)["pid"]

    async def program(gate, branch):
        first, *others = (asyncio.create_task(ask(gate.for_agent(name, gate.run.terms.agent))) for name in "abc")
        await eventually(starts.exists)
        first.cancel()
        go.touch()
        return await asyncio.gather(*others)

    record = await rig.start(agent({"tools": []}), program=program, has_workspace=False)
    assert record.ending.result == [int(starts.read_text())] * 2


async def test_runs_killed_at_any_moment_leave_no_task_or_descriptor(rig):
    install(rig, rough())
    await drive(rig)
    before = len(asyncio.all_tasks()), len(os.listdir("/proc/self/fd"))
    for delay in (0, 0.001, 0.002, 0.003, 0.005, 0.01, 0.03, 0.06, 0.1):
        record = drive(rig, lambda use: use(do="hang"))
        await asyncio.sleep(delay)
        record.run.stop(Stop.requested("ann"))
        assert (await record).ending.outcome == "killed"
    await eventually(lambda: len(asyncio.all_tasks()) <= before[0] and len(os.listdir("/proc/self/fd")) <= before[1])


DOOMED = """
import pathlib, sys, types, uvloop
from tests.kernel.tool_servers.support import drive, install, rough
from tests.support.rig import Rig
assert "mcp" not in sys.modules

async def steps(use):
    print((await use(do="spawn")).text, flush=True)
    await use(do="hang")

async def main():
    rig = Rig(types.SimpleNamespace(url=sys.argv[1]), pathlib.Path(sys.argv[2]))
    install(rig, rough("linger", "deaf"))
    await drive(rig, steps)

uvloop.run(main())
"""


async def test_no_process_outlives_planter_after_sigkill(model, tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", DOOMED, model.url, tmp_path], stdout=subprocess.PIPE, cwd=ROOT
    ) as planter:
        pids = json.loads(planter.stdout.readline())
        were_running = all(map(is_running, pids))
        planter.kill()
    assert were_running
    await eventually(lambda: not any(map(is_running, pids)))
