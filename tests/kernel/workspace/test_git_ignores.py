"""What git ignores is hidden, with the real git as the judge."""

import random

from runs.kernel.workspace import session_patch
from tests.kernel.workspace.desk import fill, git, needs_git

pytestmark = needs_git
FOLDERS = ["", "a/", "b/", "a/b/", "a/a/", "b/a/b/", "à/"]
NAMES = ["x.c", "y.o", "X.c", "é z", "città", "d1", "d-", "d]", "d[", "#n", "!n", "n ", "n", "*", "n\\", "n\t"]
PARTS = [
    *("a", "b", "à", "*", "**", "***", "*.o", "x.?", "é z", "città", "citt?", "citt??", "*à", "[é]*", "#n", "\\#n"),
    *("\\!n", "n ", "n\\ ", "n\\", "n\\\\", "n\\\\ ", "n\t", "\\*", "**.c", "?**", "[xy].c", "[!x].*", "[^x].c", ""),
    *("d[[:digit:]]", "[[:upper:]].c", "d[![:alnum:]]", "d[[:punct:][:digit:]]", "n[[:space:]]", "d[[:nope:]]", "d["),
    *("d[]]", "d[!]]", "d[a-]", "d[-a]", "d[9-0]", "d[0-9-]", "d[\\]]", "d[[]", "d[[:digit]", "d[+-\\]]", "a[/]b"),
]


def pattern(chance):
    body = "/".join(chance.choices(PARTS, k=chance.choice([1, 1, 1, 2, 2, 3])))
    return chance.choice(["", "", "!"]) + chance.choice(["", "", "/"]) + body + chance.choice(["", "", "", "/", " "])


async def in_sight(desk):
    workspace = await desk.open()
    with workspace.view.find("") as root:
        return {entry.path for entry in workspace.view.walk(root) if entry.kind == "file"}


async def test_generated_patterns_mean_what_they_mean_to_git(desk):
    chance = random.Random(1)
    fill(desk.folder, {folder + name: "" for folder in FOLDERS for name in NAMES})
    git(desk.folder, "init")
    for _ in range(150):
        lists = {
            name: chance.choice(["\n", "\r\n"]).join(pattern(chance) for _ in range(4))
            for name in (".gitignore", "a/.gitignore", ".git/info/exclude")
        }
        fill(desk.folder, lists)
        kept = git(desk.folder, "ls-files", "-oz", "--exclude-standard").decode().split("\0")
        assert await in_sight(desk) == set(kept) - {""}, lists


async def test_the_user_s_own_list_holds_and_so_does_one_that_the_settings_name(desk, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(fill(tmp_path, {"git/ignore": "mine", "named": "THEIRS"})))
    git(fill(desk.folder, {"mine": "", "theirs": ""}), "init")
    assert await in_sight(desk) == {"theirs"}
    git(desk.folder, "config", "core.excludesFile", str(tmp_path / "named"))
    git(desk.folder, "config", "core.ignoreCase", "true")
    assert await in_sight(desk) == {"mine"}
    await desk.open(writable=True)
    assert not (await desk.write("Theirs")).ok


async def test_what_an_inner_repository_or_a_further_working_tree_excludes_is_hidden(desk):
    git(fill(desk.folder / "main", {"code": ""}), "init")
    git(desk.folder / "main", "commit", "--allow-empty", "-m", "First")
    git(desk.folder / "main", "worktree", "add", "../tree")
    fill(desk.folder, {"main/.git/info/exclude": "notes", "main/notes": "", "tree/notes": "", "notes": ""})
    assert await in_sight(desk) == {"main/code", "notes"}


async def test_a_file_that_was_copied_before_it_was_hidden_is_not_deleted_by_the_patch(desk, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("runs.kernel.workspace.hidden.is_credential_file", lambda *_: False)
        await desk.open({".npmrc": "s3cret", ".ssh/config": "s3cret"}, writable=True)
    assert (desk.copy / ".npmrc").exists()
    assert session_patch(desk.home, "one") == b""


async def test_a_gitignore_saved_as_utf16_holds(desk):
    fill(desk.folder, {".gitignore": "città\r\n".encode("utf-16"), "città": ""})
    assert await in_sight(desk) == {".gitignore"}
