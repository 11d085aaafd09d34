import asyncio
import os
import shutil
import socket
import subprocess
import sys
import uuid
import venv
from pathlib import Path

import psutil
import pytest

from runs.kernel.tools import bubblewrap, sandbox_problem
from tests.kernel.workspace.desk import PRIVATE_KEY, fill, needs_sandbox
from tests.support.model_server import answer, call
from tests.support.rig import agent
from tests.support.waiting import eventually

pytestmark = needs_sandbox


class Sleepers:
    """Processes that can be told from all others on the machine."""

    def __init__(self):
        self.argv = ["sleep", f"60.{uuid.uuid4().int % 10**9}"]
        self.command = " ".join(self.argv)
        self.tree = f"setsid {self.command} >/dev/null 2>&1 & {self.command}"

    def alive(self, whole=True):
        lines = [each.info["cmdline"] or [] for each in psutil.process_iter(["cmdline"])]
        return sum(line == self.argv if whole else self.command in " ".join(line) for line in lines)

    async def all_gone(self):
        await eventually(lambda: not self.alive(whole=False), 10)


@pytest.fixture
async def sleepers(desk):
    await desk.open(writable=True)
    sleepers = Sleepers()
    yield sleepers
    await sleepers.all_gone()


async def test_a_failing_command_is_a_successful_call_with_its_code_and_output(desk):
    await desk.open(writable=True)
    output = await desk.shell("echo out; echo err >&2; cat; exit 3")
    assert (output.ok, output.text, output.detail) == (True, "Exit code 3.\nout\nerr\n", {"exit_code": 3})


async def test_a_program_that_does_not_exist_is_explained(desk):
    await desk.open(writable=True)
    output = await desk.call("execute", argv=["sleeep"])
    assert not output.ok and "did you mean sleep" in output.text and "no shell" in output.text


async def test_a_command_has_the_workspace_alone(desk, tmp_path, monkeypatch):
    monkeypatch.setenv("A_TOKEN", "s3cret")
    fill(tmp_path, {"outside": "s3cret", "home/secret": "s3cret"})
    await desk.open({".env": "s3cret", "a.txt": "fine"}, writable=True)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        output = await desk.shell(f"""env; cat /proc/*/environ .env {tmp_path}/outside {desk.home}/secret a.txt
            echo > /dev/tcp/127.0.0.1/{listener.getsockname()[1]} && echo reached
            for folder in / /usr /etc /dev; do mkdir $folder/planter-test && echo reached; done
            unshare --user true && echo reached; getent hosts localhost; ln -s {tmp_path}/outside planted""")
    assert "fine" in output.text and "localhost" in output.text
    assert "s3cret" not in output.text and "reached" not in output.text
    assert (desk.copy / "planted").is_symlink()
    assert not (await desk.read("planted")).ok and not (await desk.write("planted")).ok
    assert (tmp_path / "outside").read_text() == "s3cret"


async def test_a_mount_is_read_only_and_shows_neither_home_nor_the_source(desk, tmp_path):
    fill(tmp_path, {"shared.txt": "fine", "home/secret": "s3cret"})
    (tmp_path / "alias").symlink_to(tmp_path)
    await desk.open({".env": "s3cret"}, writable=True, mounts=(str(tmp_path), f"{tmp_path}_"))
    assert "is not a folder" in (await desk.shell("true")).text
    for mount in (tmp_path, tmp_path / "alias"):
        await desk.open(writable=True, mounts=(str(mount),))
        text = (await desk.shell(f"cd {mount}; cat shared.txt home/secret project/.env; touch new")).text
        assert "fine" in text and "Read-only" in text and "s3cret" not in text
    await desk.open(writable=True, mounts=(str(desk.home / "copies"),))
    assert "inside PLNT_HOME" in (await desk.shell("true")).text


async def test_a_mounted_virtualenv_just_works_even_inside_the_source(desk):
    environment = desk.folder / ".venv"
    venv.create(environment, symlinks=True)
    fill(next(environment.glob("lib/*/site-packages")), {"installed.py": "print('imported')"})
    await desk.open({".gitignore": ".venv"}, writable=True, mounts=(str(environment),))
    assert await desk.text("execute", argv=["python", "-c", "import installed"]) == "Exit code 0.\nimported\n"


async def test_long_output_keeps_its_start_and_end(desk):
    await desk.open(writable=True)
    text = (await desk.shell("seq 100000")).text
    assert text.startswith("Exit code 0.\n1\n2\n") and text.endswith("100000\n") and len(text) < 16_000


async def test_a_timeout_ends_the_tree_and_shows_the_output_so_far(desk, sleepers):
    output = await desk.shell(f"echo begun; {sleepers.tree}", timeout=2)
    assert not output.ok and "timed out after 2 s" in output.text and "begun" in output.text


async def test_background_processes_end_with_the_command(desk, sleepers):
    assert (await desk.shell(f"setsid {sleepers.command} &")).ok


async def test_cancelling_ends_the_tree_at_any_moment(desk, sleepers):
    for milliseconds in (None, 0, 1, 2, 3, 5, 8, 13):
        running = asyncio.create_task(desk.shell(sleepers.tree))
        await (eventually(lambda: sleepers.alive() == 2) if milliseconds is None else asyncio.sleep(milliseconds / 1e3))
        running.cancel()
        await asyncio.wait([running])
        assert running.cancelled()


async def test_the_tree_dies_with_the_host(tmp_path, sleepers):
    program = f"""if True:
        import asyncio, pathlib
        from tests.kernel.workspace.desk import Desk
        desk = Desk(pathlib.Path({str(tmp_path / "host")!r}))
        asyncio.run(desk.open(writable=True))
        asyncio.run(desk.shell({sleepers.tree!r}))"""
    (tmp_path / "host").mkdir()
    with subprocess.Popen([sys.executable, "-c", program], cwd=Path(__file__).parents[3]) as host:
        try:
            await eventually(lambda: sleepers.alive() == 2)
        finally:
            host.kill()


async def test_a_flood_of_output_is_stopped(desk, sleepers):
    output = await desk.shell(f"{sleepers.command} & yes")
    assert not output.ok and "output passed 4 MB" in output.text and len(output.text) < 16_000


async def test_memory_is_capped_for_one_process_and_for_all_together(desk, sleepers, monkeypatch):
    monkeypatch.setattr(bubblewrap, "MEMORY_BYTES", 60_000_000)
    assert "memory exhausted" in (await desk.shell("dd if=/dev/zero of=/dev/null bs=100M count=1")).text
    hog = f"dd if=/dev/zero bs=30M count=1 | {sleepers.command}"
    assert "more than 60 MB of memory" in (await desk.shell(f"for n in 1 2 3; do {hog} & done; wait")).text


async def test_too_many_processes_are_stopped(desk, sleepers, monkeypatch):
    monkeypatch.setattr(bubblewrap, "MAX_PROCESSES", 10)
    output = await desk.shell(f"for n in $(seq 20); do {sleepers.command} & done; wait")
    assert "more than 10 processes" in output.text


async def test_files_tmp_and_the_workspace_are_capped(desk, monkeypatch):
    monkeypatch.setattr(bubblewrap, "TMP_BYTES", 500_000)
    await desk.open(writable=True, max_bytes=1_000_000)
    assert "No space left" in (await desk.shell("head -c 900000 /dev/zero > /tmp/f")).text
    assert "File size limit" in (await desk.shell("head -c 2000000 /dev/zero > f")).text
    flood = await desk.shell("for n in $(seq 2000); do head -c 500000 /dev/zero > f$n; sleep 0.01; done")
    assert flood.text.startswith("The command was stopped: it took the workspace over its limit")
    assert (await desk.shell("rm f*")).ok
    assert (await desk.write("a.txt")).ok


@pytest.mark.parametrize("bwrap", [None, "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied'; exit 1"])
async def test_with_no_working_sandbox_nothing_runs_and_the_fix_is_named(desk, tmp_path, monkeypatch, bwrap):
    assert sandbox_problem() is None
    await desk.open(writable=True)
    if bwrap:
        (fill(tmp_path / "bin", {"bwrap": bwrap}) / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    output = await desk.shell("touch ran")
    assert not output.ok and "apt install bubblewrap" in output.text
    assert "apt install bubblewrap" in sandbox_problem()
    assert not os.listdir(desk.copy)


@pytest.mark.parametrize(
    ("may_repeat", "contents", "outcome"),
    [(["execute"], "12", "ok"), ([], "12", "killed"), (["execute"], "11", "ok"), (["execute"], "", "killed")],
)
async def test_test_edit_test_goes_on_only_with_may_repeat(rig, model, may_repeat, contents, outcome):
    test = call("execute", {"argv": ["false"]})
    edits = [call("write_file", {"path": "a.txt", "content": content}) for content in contents]
    turns = [test, *edits[:1], test, *edits[1:], test, answer()]
    bundle = agent({"tools": ["write_file", "execute"], "may_repeat": may_repeat})
    record = await rig.start(bundle, model.script(*turns), read_only=False)
    assert record.ending.outcome == outcome


async def test_output_counts_toward_the_heap_limit_as_it_arrives(rig, model, sleepers):
    script = model.script(call("execute", {"argv": ["sh", "-c", f"seq 99999; {sleepers.command}"]}), answer())
    bundle = agent({"tools": ["execute"]}, limits={"provider_heap_words": 5000})
    record = await rig.start(bundle, script, read_only=False)
    assert record.of("tool_result")[0]["limit"] == "provider_heap_words"
    assert record.ending.outcome == "ok"


async def test_terminal_codes_are_taken_out(desk):
    await desk.open(writable=True)
    codes = r"\e[1;31mred\e[0m\e[K \e]8;;http://a\e\\link\e]8;;\a\e(B\r\n10%%\r100%%\nb\bbold\n"
    assert (await desk.shell(f"printf '{codes}'")).text == "Exit code 0.\nred link\n100%\nbold\n"


async def test_a_command_has_a_user_of_its_own_and_none_of_the_host_s(desk):
    await desk.open(writable=True)
    output = await desk.shell("whoami; id -gn; cut -d: -f1 /etc/passwd")
    assert output.text == "Exit code 0.\nplanter\nplanter\nplanter\nnobody\n"
    files = (await desk.shell("find /etc -type f")).text
    assert not any(name in files for name in ("shadow", "jmxremote", "net.properties", "settings.xml"))


@pytest.mark.parametrize(
    ("argv", "expected"),
    [(["node", "-p", "os.userInfo().username"], "planter"), (["java", "Who.java"], "planter 36")],
    ids=["node", "java"],
)
async def test_runtimes_that_look_in_etc_work(desk, argv, expected):
    if not shutil.which({"java": "javac"}.get(argv[0], argv[0]), path=bubblewrap.SYSTEM_PATH):
        pytest.skip(f"needs the program {argv[0]}")
    says = 'System.getProperty("user.name") + " " + java.util.UUID.randomUUID().toString().length()'
    source = f"class Who {{ public static void main(String[] a) {{ System.out.println({says}); }} }}"
    await desk.open({"Who.java": source}, writable=True)
    assert expected in await desk.text("execute", argv=argv, timeout=60)


async def test_credential_files_in_a_read_only_folder_are_empty(desk, tmp_path):
    files = {".env": "s3cret", ".aws/credentials": "s3cret", ".git/config": "s3cret", "ssl/cacert.pem": "public"}
    tools = fill(tmp_path / "tools", files | {"ssl/own.pem": PRIVATE_KEY})
    await desk.open(writable=True, mounts=(str(tools),))
    assert (await desk.shell(f"grep -rh . {tools}")).text == "Exit code 0.\npublic\n"
