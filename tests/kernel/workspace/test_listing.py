import os

import pytest

from runs.kernel.errors import Refusal
from runs.kernel.workspace import browse, listing, preview
from tests.kernel.workspace.desk import fill


async def test_the_listing_is_short_and_reaches_real_source(desk, monkeypatch):
    files = {f"pkg{folder}/module{number}.py": "" for folder in range(30) for number in range(20)}
    workspace = await desk.open(files | {"README.md": "", "app/main/java/org/acme/Main.java": ""})
    opened, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda fd: opened.append(fd) or scandir(fd))
    text = await workspace.listing()
    lines = text.split("\n")
    assert len(lines) <= 40 and len(text) <= 1500 and len(opened) <= 12
    assert {"README.md", "pkg0/module0.py"} <= set(lines)
    assert all((desk.folder / line).is_dir() == line.endswith("/") for line in lines)


async def test_the_listing_goes_down_through_folders_with_no_files(desk):
    workspace = await desk.open({"src/main/java/org/acme/Main.java": ""})
    assert await workspace.listing() == "src/main/java/org/acme/Main.java"


async def test_a_remembered_listing_follows_the_folder(desk, monkeypatch):
    monkeypatch.setattr(listing, "_SETTLED_NS", -(10**9))

    async def listed_after(files):
        watched = [desk.folder, *desk.folder.rglob("*")]
        newest = max(path.stat().st_ctime_ns for path in watched)
        while fill(desk.folder.parent, {"clock": "tick"}).joinpath("clock").stat().st_ctime_ns <= newest:
            pass
        return (await (await desk.open(files)).listing()).split()

    assert await listed_after({"src/a.py": "", ".gitignore": "#"}) == [".gitignore", "src/a.py"]
    assert await listed_after({"src/b.py": ""}) == [".gitignore", "src/a.py", "src/b.py"]
    assert await listed_after({".gitignore": "a.py"}) == [".gitignore", "src/b.py"]


def test_a_preview_is_bounded_text(desk):
    fill(desk.folder, {"big.txt": "x" * 500_000, "dos.txt": b"\xef\xbb\xbfa\r\nb", "blob": b"\0\1"})
    assert len(preview(desk.source, "big.txt")) < 65_000
    assert preview(desk.source, "dos.txt") == "a\nb"
    for look, path, cause in [(preview, "blob", "binary"), (preview, "", "folder"), (browse, "no\0ne", "no such")]:
        with pytest.raises(Refusal, match=cause):
            look(desk.source, path)
