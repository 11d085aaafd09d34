import asyncio
import os
import shutil

import pytest

from runs.kernel.errors import Refusal
from runs.kernel.workspace import disk, has_copy, open_workspace, preview, prune_copies, session_patch
from tests.kernel.workspace.desk import PRIVATE_KEY, fill, git, needs_git, needs_sandbox, tree
from tests.support.waiting import eventually


async def test_a_read_only_session_stores_nothing(desk):
    await desk.open({"a.txt": "old"})
    assert not (await desk.write("a.txt")).ok
    assert not desk.home.exists()


async def test_later_messages_find_the_copy_even_when_read_only_and_the_source_is_gone(desk):
    await desk.open({"a.txt": "old"}, writable=True)
    await desk.write("a.txt", "new")
    assert (desk.folder / "a.txt").read_text() == "old"
    shutil.rmtree(desk.folder)
    await desk.open()
    assert (await desk.read("a.txt")).text == "1\tnew"
    assert preview(desk.source, "a.txt") == "new"
    assert not (await desk.write("a.txt")).ok


async def test_two_openings_at_once_make_one_copy(desk):
    fill(desk.folder, {"a.txt": "a"})
    await asyncio.gather(*(open_workspace(desk.source, writable=True) for _ in range(3)))
    assert os.listdir(desk.home / "copies") == ["one"]


async def test_a_workspace_over_a_limit_is_refused_with_nothing_left(desk, monkeypatch):
    with pytest.raises(Refusal, match="PLNT_WORKSPACE_MAX_MB"):
        await desk.open({"a": "x" * 600, "b": "x" * 600}, writable=True, max_bytes=1000)
    monkeypatch.setattr(disk, "MAX_FILES", 1)
    with pytest.raises(Refusal, match="1 files"):
        await desk.open(writable=True, max_bytes=5000)
    assert not desk.home.exists()


async def test_ignored_files_do_not_count_toward_the_limit(desk):
    await desk.open({".gitignore": "big", "big": "x" * 5000}, writable=True, max_bytes=1000)
    assert has_copy(desk.home, "one")


async def test_a_cancelled_copy_leaves_nothing(desk):
    with open(desk.folder / "large", "wb") as file:
        file.truncate(10**10)
    opening = asyncio.create_task(desk.open(writable=True, max_bytes=10**11))
    await eventually(lambda: list(desk.home.glob("copies/*")))
    opening.cancel()
    await eventually(lambda: not list(desk.home.glob("copies/*")))


async def test_a_session_id_cannot_name_another_folder(desk):
    with pytest.raises(Refusal, match="session's id"):
        await desk.open(writable=True, session_id="../project")


@needs_git
@needs_sandbox
async def test_the_patch_turns_the_source_as_it_was_into_the_copy(desk, tmp_path):
    files = {"edit": "1\n2\n", "gone": "x\n", "run.sh": "x\n", "blob": b"\0\1", "dos": "a\r\nb\r\n", "swap": "x"}
    (desk.folder / "link").symlink_to("edit")
    await desk.open(files | {".gitignore": "*.log\n", "same": "x", "dir/inner": "x"}, writable=True)
    original = shutil.copytree(desk.folder, tmp_path / "original", symlinks=True)
    fill(desk.folder, {"edit": "moved on", "added later": ""})
    for path, content in {"edit": "1\n3", 'new/é "q"\\x0a.txt': "é\n", "dos": "a\nc\n", "empty": ""}.items():
        assert (await desk.write(path, content)).ok
    script = r"""rm gone swap; chmod +x run.sh; printf '\0\2' > blob; touch same; mkdir swap; echo x > swap/in
        rm -r dir; echo x > dir; ln -sf same link"""
    assert (await desk.shell(script)).text.startswith("Exit code 0")
    expected = tree(desk.copy)
    fill(desk.copy, {"__pycache__/a.pyc": "x", ".pytest_cache/v": "x", "a.log": "x", ".env": "x", "k": PRIVATE_KEY})
    await desk.shell("ln -s /etc/hostname outside; mkfifo pipe")
    git(original, "apply", input=session_patch(desk.home, "one"))
    assert tree(original) == expected


@needs_git
async def test_git_settings_in_the_copy_have_no_effect_on_the_patch(desk, tmp_path):
    await desk.open({"a.txt": "old\n"}, writable=True)
    git(desk.copy, "init")
    for key in ("diff.external", "core.fsmonitor", "filter.x.clean", "diff.x.textconv"):
        git(desk.copy, "config", key, f"touch {tmp_path}/ran")
    fill(desk.copy, {".gitattributes": "* filter=x diff=x\n", "a.txt": "newer\n"})
    assert b"-old\n+newer\n" in session_patch(desk.home, "one")
    assert not (tmp_path / "ran").exists()


async def test_no_change_is_an_empty_patch_and_no_copy_is_refused(desk):
    await desk.open({"a.txt": "a"}, writable=True)
    assert session_patch(desk.home, "one") == b""
    with pytest.raises(Refusal, match="no private copy"):
        session_patch(desk.home, "other")


@needs_sandbox
async def test_the_fingerprint_follows_content_and_ignores_caches(desk):
    workspace = await desk.open({"a.txt": "aaa"}, writable=True)
    start = await workspace.fingerprint()
    await desk.write("a.txt", "aaa")
    await desk.shell("mkdir __pycache__; echo x > __pycache__/a; touch a.txt")
    assert await workspace.fingerprint() == start
    await desk.write("a.txt", "bbb")
    written = await workspace.fingerprint()
    await desk.shell("printf ccc > a.txt")
    assert len({start, written, await workspace.fingerprint()}) == 3


@needs_git
async def test_pruning_spares_unfetched_changes_and_live_sessions(desk):
    for session in ("clean", "fetched", "changed-again", "unfetched", "live", "damaged"):
        await desk.open({"a.txt": "a"}, writable=True, session_id=session)
        if session != "clean":
            await desk.write("a.txt", "b")
        if session in ("fetched", "changed-again"):
            session_patch(desk.home, session)
        if session == "changed-again":
            await desk.write("a.txt", "c")
    (desk.home / "copies/damaged/index").write_text("{")
    abandoned = disk.unfinished_folder(desk.home / "copies")
    os.utime(abandoned, (0, 0))
    assert prune_copies(desk.home, 3600, set()) == ([], [])
    kept = ["changed-again", "damaged", "unfetched"]
    assert prune_copies(desk.home, 0, {"live"}) == (["clean", "fetched"], kept)
    assert prune_copies(desk.home, 0, {"live"}, force=True) == (kept, [])
    assert os.listdir(desk.home / "copies") == ["live"]
