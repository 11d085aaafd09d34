import asyncio
import re
import socket
import subprocess
from base64 import b64encode
from contextlib import suppress

import psutil
import pytest

from runs.kernel.errors import Refusal
from runs.kernel.workspace import clones, fetch_clone, open_workspace
from tests.kernel.workspace.desk import fill, git, needs_git, tree
from tests.support.waiting import eventually

pytestmark = needs_git


def commit(desk, files):
    git(fill(desk.folder, files), "init")
    git(desk.folder, "add", "--force", ".")
    git(desk.folder, "commit", "-m", "Change")
    return desk.folder.as_uri()


def leftovers(desk):
    return list(desk.home.glob("clones/*/*"))


async def test_sessions_share_one_clone_until_it_is_refreshed(desk):
    url = commit(desk, {"a.txt": "first", ".env": "s3cret"})
    await desk.open(location=url, git=True)
    commit(desk, {"a.txt": "second"})
    await desk.open(session_id="two")
    assert await desk.text("search", pattern=".") == "a.txt:1: first"
    await asyncio.to_thread(fetch_clone, url, desk.home, 10**6)
    assert (await desk.read("a.txt")).text == "1\tfirst"
    await desk.open(writable=True)
    assert tree(desk.copy) == {"a.txt": (b"second", False)}


async def test_sessions_that_start_together_clone_once(desk):
    await desk.open(location=commit(desk, {"a.txt": "a"}), git=True)
    clones.remove(desk.home)
    opened = await asyncio.gather(*(open_workspace(desk.source, writable=False) for _ in range(3)))
    assert len({workspace.view.root for workspace in opened}) == 1


def test_refreshing_keeps_two_checkouts_and_a_failure_keeps_the_last(desk):
    url = commit(desk, {"a.txt": "a"})
    latest = [fetch_clone(url, desk.home, 10**6) for _ in range(3)][-1]
    clones.remove(desk.folder)
    with pytest.raises(Refusal, match="could not be cloned"):
        fetch_clone(url, desk.home, 10**6)
    assert len(list(desk.home.glob("clones/*/checkout-*"))) == 2
    assert (latest.parent / "current/a.txt").read_text() == "a"


def test_a_clone_over_the_limit_is_refused(desk):
    with pytest.raises(Refusal, match="too large"):
        fetch_clone(commit(desk, {"big": "x" * 50_000}), desk.home, 10_000)
    assert not leftovers(desk)


def test_no_hook_runs(desk, tmp_path, monkeypatch):
    hooks = fill(tmp_path / "hooks", {"post-checkout": f"#!/bin/sh\ntouch {tmp_path}/ran\n"})
    (hooks / "post-checkout").chmod(0o755)
    fill(tmp_path, {"config": f"[core]\nhooksPath = {hooks}\n"})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    assert (fetch_clone(commit(desk, {"a": ""}), desk.home, 10**6) / "a").exists()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "url", ["--upload-pack=true", "ext::true", "fd::3", "ssh://-oProxyCommand=true/x", "", "/a\nb"]
)
def test_a_url_that_could_be_an_option_or_a_command_is_refused(desk, url):
    with pytest.raises(Refusal, match="not a git URL"):
        fetch_clone(url, desk.home, 10**6)


@pytest.mark.parametrize("credentials", ["", "ann:hunter2@", "hunter2@"])
async def test_a_server_that_wants_a_password_fails_with_no_prompt_or_echo(desk, credentials):
    async def refuse(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b'HTTP/1.1 401 No\r\nWWW-Authenticate: Basic realm="x"\r\nConnection: close\r\n\r\n')
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as server:
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        with pytest.raises(Refusal, match=f"http://{address}/r.git could not be cloned") as refusal:
            await desk.open(location=f"http://{credentials}{address}/r.git", git=True)
    assert "hunter2" not in refusal.value.message and "took more" not in refusal.value.message


async def test_a_silent_server_meets_the_deadline_and_no_git_is_left(desk, monkeypatch):
    monkeypatch.setattr(clones, "CLONE_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/r.git"
        with pytest.raises(Refusal, match="took more than"):
            await desk.open(location=url, git=True)
        await eventually(lambda: not any(url in (p.info["cmdline"] or []) for p in psutil.process_iter(["cmdline"])))
    assert not leftovers(desk)


async def test_no_number_of_refreshes_takes_the_files_from_under_a_live_run(desk):
    url = commit(desk, {"a.txt": "first"})
    await desk.open(location=url, git=True)
    for text in ("second", "third", "fourth"):
        commit(desk, {"a.txt": text})
        await clones.cloned(url, desk.home, 10**6, refresh=True)
    assert (await desk.read("a.txt")).text == "1\tfirst"
    desk.workspace = None
    await clones.cloned(url, desk.home, 10**6, refresh=True)
    assert len(list(desk.home.glob("clones/*/checkout-*"))) == 2


@pytest.mark.parametrize(("login", "sent"), [("ann:hunter2%40%24x", "ann:hunter2@$x"), ("hunter2", "hunter2:")])
async def test_a_clone_over_http_signs_in_with_no_login_on_a_command_line(desk, login, sent):
    commit(desk, {"a.txt": "first"})
    command_lines = []

    async def serve(reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                command_lines.extend(child.cmdline())
        if b64encode(sent.encode()).decode() in head:
            length = re.search(r"(?i)content-length: (\d+)", head)
            body = await reader.readexactly(int(length[1])) if length else None
            options = ["--stateless-rpc"] if body else ["--stateless-rpc", "--advertise-refs"]
            answer = subprocess.run(["git", "upload-pack", *options, desk.folder], input=body, capture_output=True)
            kind, start = ("result", b"") if body else ("advertisement", b"001e# service=git-upload-pack\n0000")
            reply = f"HTTP/1.0 200 OK\r\nContent-Type: application/x-git-upload-pack-{kind}\r\n\r\n"
            writer.write(reply.encode() + start + answer.stdout)
        else:
            writer.write(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="x"\r\n\r\n')
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        await desk.open(location=f"http://{login}@127.0.0.1:{server.sockets[0].getsockname()[1]}/r.git", git=True)
    assert (await desk.read("a.txt")).text == "1\tfirst"
    assert "clone" in command_lines and "hunter2" not in " ".join(command_lines)
