import os
import threading
from contextlib import suppress

import pytest

from runs.kernel.errors import Refusal
from runs.kernel.workspace import browse, check_folder, preview
from tests.kernel.workspace.desk import PRIVATE_KEY, fill, tree

HIDDEN = {
    ".git/config": "s3cret",
    ".env": "s3cret",
    "app/.ENV.local": "s3cret",
    "id_ed25519": "s3cret",
    "app/prod.env": "s3cret",
    "app/.npmrc": "s3cret",
    "app/wide.txt": PRIVATE_KEY.encode("utf-16"),
    "app/server.key": "s3cret",
    "app/notes.txt": "A certificate first.\n" * 200 + PRIVATE_KEY,
    "account.json": '{"key": "' + PRIVATE_KEY.replace("\n", "\\n") + '"}',
    "build/out.txt": "s3cret",
    "app/debug.log": "s3cret",
    "app/local.py": "s3cret",
    "state/db.sqlite3": "s3cret",
}
IN_SIGHT = {
    ".gitignore": "\ufeffbuild/\r\n*.log\r\n!app\r\n!.env\r\n",
    "app/.gitignore": "/local.py\n!kept.log\n",
    "app/kept.log": "fine",
    "app/pem.py": 'HEADER = "-----BEGIN PRIVATE KEY-----"\n',
    "id_ed25519.pub": "fine",
    "lib/local.py": "fine",
    "tools/local.py": "fine",
    ".env.example": "fine",
}


@pytest.fixture
def links(desk):
    outside = fill(desk.folder.parent, {"outside.txt": "s3cret"}) / "outside.txt"
    targets = {"to-env": ".env", "to-key": "app/notes.txt", "to-build": "build/out.txt", "up": "../outside.txt"}
    for name, target in (targets | {"absolute": outside, "parent": "..", "loop": "loop"}).items():
        (desk.folder / name).symlink_to(target)
    os.mkfifo(desk.folder / "pipe")
    return [*targets, "absolute", "parent/outside.txt", "loop", "pipe", "../outside.txt", str(outside)]


@pytest.mark.parametrize("writable", [False, True])
async def test_no_tool_sees_what_is_hidden_or_outside(desk, links, writable):
    workspace = await desk.open(HIDDEN | IN_SIGHT, writable, home=desk.folder / "state")
    for path in [*HIDDEN, *links, "app/../.env", "build/../lib/local.py"]:
        for tool, args in (("read_file", {}), ("list_files", {}), ("search", {"pattern": "."})):
            output = await desk.call(tool, path=path, **args)
            assert not output.ok and "s3cret" not in output.text, (tool, path)
        with pytest.raises(Refusal):
            preview(desk.source, path)
    assert await desk.text("search", pattern="s3cret") == "[No matches.]"
    assert set((await desk.text("list_files", depth=9)).split()) == {*IN_SIGHT, "app/", "lib/", "tools/"}
    assert set((await workspace.listing()).split()) == set(IN_SIGHT)
    assert [item.path for item in browse(desk.source, "app")] == ["app/.gitignore", "app/kept.log", "app/pem.py"]
    assert not writable or set(tree(desk.copy)) == set(IN_SIGHT)


async def test_a_hidden_file_looks_like_a_missing_one(desk):
    await desk.open(HIDDEN | IN_SIGHT, home=desk.folder / "state")
    while_there = [await desk.read(path) for path in HIDDEN]
    for path in HIDDEN:
        (desk.folder / path).unlink()
    assert [await desk.read(path) for path in HIDDEN] == while_there


async def test_an_agent_can_neither_unhide_nor_write_into_what_is_hidden(desk):
    await desk.open(HIDDEN | IN_SIGHT, writable=True, home=desk.folder / "state")
    for path in (".gitignore", "app/.gitignore"):
        assert (await desk.write(path, "!*\n")).ok
    await desk.open(writable=True)
    for path in [*HIDDEN, "fresh/deep/.env", "fresh/../.env", "../escaped", str(desk.folder / "local.py")]:
        assert not (await desk.write(path)).ok, path
    assert set(tree(desk.copy)) == set(IN_SIGHT)
    assert not (desk.copy / "fresh").exists()


@pytest.mark.parametrize("writable", [False, True])
async def test_a_link_to_something_in_sight_works(desk, writable):
    (desk.folder / "near").symlink_to("src")
    (desk.folder / "far").symlink_to(desk.folder / "src/a.py")
    await desk.open({"src/a.py": "here"}, writable)
    for path in ("near/a.py", "far", "near/../far", "/workspace/src/a.py", "./src//a.py"):
        assert (await desk.read(path)).text == "1\there"


async def test_an_edited_gitignore_holds_for_the_next_run(desk):
    await desk.open({".gitignore": "a.txt", "a.txt": "a", "b.txt": "b"})
    assert (await desk.read("b.txt")).ok
    await desk.open({".gitignore": "b.txt"})
    assert [(await desk.read(path)).ok for path in ("a.txt", "b.txt")] == [True, False]


async def test_a_folder_inside_a_repository_obeys_the_gitignore_above_it(desk):
    fill(desk.folder.parent, {".git/HEAD": "", ".gitignore": "/project/local.py\n"})
    await desk.open({"local.py": "s3cret", "main.py": ""}, writable=True)
    assert await desk.text("list_files") == "main.py"
    fill(desk.folder.parent, {".gitignore": "*\n"})
    await desk.open(session_id="in-an-ignored-folder")
    assert await desk.text("list_files") == "local.py\nmain.py"


async def test_a_gitignore_that_cannot_be_used_shows_nothing(desk):
    await desk.open({".gitignore": "#" * 300_000, "a.txt": "s3cret"})
    assert ".gitignore is larger" in (await desk.read("a.txt")).text


async def test_a_gitignore_cannot_hang_the_matcher(desk):
    await desk.open({".gitignore": "*a" * 30 + "*b\n[\n\\\n", "a" * 200: "fine"})
    assert (await desk.read("a" * 200)).ok


@pytest.mark.parametrize("writable", [False, True])
async def test_a_private_key_deep_in_a_long_file_hides_it(desk, writable):
    await desk.open({"dump.sql": "INSERT s3cret;\n" * 20_000 + PRIVATE_KEY}, writable)
    assert not (await desk.read("dump.sql", start=20_001)).ok
    assert await desk.text("search", pattern="s3cret") == "[No matches.]"
    assert not writable or tree(desk.copy) == {}


CREDENTIALS = """
    prod.env .env.production .envrc app.env.local env.production .env.example.local .env.bak .env~ .npmrc .pypirc
    .netrc .aws/credentials .kube/config .docker/config.json .config/gh/hosts.yml .git-credentials .pgpass
    .bash_history terraform.tfstate terraform.tfstate.backup terraform.tfstate.1700000000.backup prod.tfvars
    .streamlit/secrets.toml server.key.old client_secret_123.json vault.KDBX
"""
ORDINARY = """
    .env.example .env.sample .env.local.template .env.dist example.env .env-example prod.env.example env.py
    config.env.js credentials/store.py secrets.py settings.py config config.json terraform.tfvars.example keys.py
    environment.yml env
"""


async def test_credential_files_are_hidden_and_their_look_alikes_are_not(desk):
    await desk.open(dict.fromkeys((CREDENTIALS + ORDINARY).split(), "text"))
    found = await desk.text("search", pattern="text")
    assert {line.partition(":")[0] for line in found.split("\n")} == set(ORDINARY.split())


async def test_a_folder_swapped_for_a_link_during_reads_leaks_nothing(desk):
    outside = fill(desk.folder.parent / "outside", {"f": "s3cret"})
    await desk.open({"real/f": "fine"})
    (desk.folder / "link").symlink_to(outside)
    done = threading.Event()

    def swap():
        while not done.is_set():
            for name in ("real", "link"):
                with suppress(OSError):
                    os.rename(desk.folder / name, desk.folder / "d")
                    os.rename(desk.folder / "d", desk.folder / name)

    thread = threading.Thread(target=swap)
    thread.start()
    try:
        for _ in range(300):
            assert "s3cret" not in (await desk.read("d/f")).text
    finally:
        done.set()
        thread.join()


def test_registration_refuses_what_cannot_be_a_workspace(desk):
    fill(desk.home, {"copies/x/file": ""})
    (desk.folder / "sly").symlink_to(desk.home)
    assert check_folder(f"{desk.folder}/../project/", desk.home) == desk.folder.resolve()
    causes = {"": "No such", "a\0": "valid", desk.home / "copies/x/file": "Not a dir", desk.folder / "sly": "PLNT_HOME"}
    for path, cause in causes.items():
        with pytest.raises(Refusal, match=cause):
            check_folder(str(path), desk.home)
