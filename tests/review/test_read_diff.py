import re
from dataclasses import replace

import pytest

from runs.kernel.errors import Refusal
from runs.kernel.workspace import open_workspace
from tests.kernel.workspace.desk import PRIVATE_KEY, fill, git, needs_git
from tests.review.changes import COUNTED, branch_off, commit, pull_request

pytestmark = needs_git
TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"


async def test_it_shows_what_the_branch_changed_with_the_numbers_that_read_file_gives(desk):
    pull_request(desk.folder)
    git(desk.folder, "switch", "-q", "main")
    commit(desk.folder, {"later.py": "on main alone\n"})
    git(desk.folder, "switch", "-q", "topic")
    await desk.open({"new.py": "not yet added\n", "review.sarif": ""}, base="main")
    diff = await desk.text("read_diff")
    assert "19\t line 19\n\t-line 20\n20\t+total = price - tax\n21\t line 21" in diff
    assert re.findall("(?m)^## .*", diff) == ["## app.py (changed)", "## new.py (added)"]
    assert "app.py" not in await desk.text("read_diff", path="./new.py")
    assert not (await desk.call("read_diff", path="ap.py")).ok
    invented = await desk.text("read_diff", path="/Users/me/workspace/app.py")
    assert "so this is app.py.]" in invented and re.findall("(?m)^## .*", invented) == ["## app.py (changed)"]
    assert (await desk.text("read_diff", path="/Users/me/workspace")).endswith(diff)


async def test_each_kind_of_change_is_named(desk):
    before = {
        "old.py": COUNTED,
        "gone.py": "bye\n",
        "logo.png": b"\0a",
        "dos.txt": "a\n",
        "run.sh": "x\n",
        "d/f": "f\n",
    }
    branch_off(desk.folder, before)
    git(desk.folder, "rm", "-qr", "old.py", "gone.py", "d")
    (desk.folder / "run.sh").chmod(0o755)
    after = {
        "né w.py": COUNTED + "more\n",
        "logo.png": b"\0b",
        "dos.txt": "a\r\n",
        "big": "x\n" * 1_100_000,
        "d": "d\n",
    }
    commit(desk.folder, after)
    await desk.open(base="HEAD~1")
    diff = await desk.text("read_diff")
    for expected in [
        "## né w.py (renamed)\n[It was old.py.]",
        "41\t+more",
        "## gone.py (deleted)\n@@ -1 +0,0 @@\n1\t-bye",
        "## logo.png (changed)\n[It is a binary file.]",
        "## dos.txt (changed)\n[Only its line endings",
        "## big (added)\n[It is too large",
        "[Its mode was 100644, and is 100755.]",
        "## d (added)",
        "## d/f (deleted)",
    ]:
        assert expected in diff


async def test_what_is_hidden_stays_hidden_on_both_sides(desk, tmp_path):
    before = {".gitignore": "*.log\n", "was_a_key": PRIVATE_KEY, ".env": "s3cret=1\n", "ci.py": f"t = '{TOKEN}'\n"}
    branch_off(desk.folder, before)
    (desk.folder / ".env").unlink()
    (desk.folder / "link").symlink_to(fill(tmp_path, {"outside": "s3cret"}) / "outside")
    commit(desk.folder, {"a.log": "s3cret", "was_a_key": "gone\n", "is_a_key": PRIVATE_KEY, "ci.py": "t = None\n"})
    await desk.open(base="main")
    diff = await desk.text("read_diff")
    assert re.findall("(?m)^## .*", diff) == ["## ci.py (changed)"]
    assert "s3cret" not in diff
    assert "-t = '[redacted:" in diff
    assert "are not shown: 5." in diff
    assert not (await desk.call("read_diff", path="a.log")).ok


async def test_a_long_diff_comes_in_pages_that_lose_no_line(desk):
    commit(branch_off(desk.folder), {"long.py": "".join(f"value = {n}\n" for n in range(3000))})
    await desk.open(base="main")
    first = await desk.text("read_diff")
    count = int(re.search(r"Page 1 of (\d+)\..*page=2", first)[1])
    pages = [await desk.text("read_diff", page=number) for number in range(1, count + 1)]
    assert all(len(page) <= 16_000 and "## long.py (added)" in page for page in pages)
    assert re.findall(r"(?m)^(\d+)\t", "\n".join(pages)) == [str(number) for number in range(1, 3001)]
    assert not (await desk.call("read_diff", page=count + 1)).ok


async def test_a_repository_s_settings_run_no_program(desk, tmp_path):
    pull_request(desk.folder)
    program = f"touch {tmp_path}/ran"
    for key in "core.fsmonitor", "diff.external", "diff.x.textconv", "filter.x.clean", "core.pager":
        git(desk.folder, "config", key, program)
    index = (desk.folder / ".git/index").read_bytes()
    await desk.open({".gitattributes": "* diff=x filter=x\n", "app.py": "edited\n"}, base="main")
    assert "1\t+edited" in await desk.text("read_diff")
    assert not (tmp_path / "ran").exists()
    assert (desk.folder / ".git/index").read_bytes() == index


@pytest.mark.parametrize("base", ["--output=made", "main:app.py", "main..topic", "a b", ":/Start", "+main", "m*"])
async def test_a_base_is_only_ever_a_name(desk, base):
    pull_request(desk.folder)
    with pytest.raises(Refusal, match="does not name a branch"):
        await desk.open(base=base)


async def test_a_missing_base_gets_the_fix(desk, tmp_path):
    with pytest.raises(Refusal, match="not in a git repository"):
        await desk.open(base="main")
    git(tmp_path, "clone", "-q", "--depth=1", f"file://{pull_request(desk.folder)}", "shallow")
    with pytest.raises(Refusal, match=r"no origin/main.*shallow.*fetch-depth: 0") as refused:
        await desk.open(location=str(tmp_path / "shallow"), base="origin/main")
    git(tmp_path / "shallow", *re.search("`git (.*?)`", refused.value.message)[1].replace("'", "").split())
    await desk.open()
    assert "+total" in await desk.text("read_diff")


async def test_a_folder_inside_a_further_working_tree_sees_its_own_changes(desk, tmp_path):
    branch_off(desk.folder, {"api/a.py": "a\n", "web/b.py": "b\n"})
    git(desk.folder, "worktree", "add", "-qb", "other", tmp_path / "other")
    commit(tmp_path / "other", {"api/a.py": "A\n", "web/b.py": "B\n"})
    await desk.open(location=str(tmp_path / "other/api"), base="main")
    assert re.findall("(?m)^## .*", await desk.text("read_diff")) == ["## a.py (changed)"]


async def test_a_copy_shows_the_agent_s_edits_and_outlasts_its_source(desk):
    pull_request(desk.folder)
    await desk.open(writable=True, base="main")
    await desk.text("read_diff")
    await desk.write("fix.py", "fixed\n")
    assert "1\t+fixed" in await desk.text("read_diff")
    git(desk.folder, "switch", "-q", "main")
    await desk.open()
    diff = await desk.text("read_diff")
    assert "1\t+fixed" in diff
    assert "20\t+total" in diff


async def test_a_git_url_is_checked_out_at_its_ref_once_for_a_session(desk):
    pull_request(desk.folder)
    git(desk.folder, "update-ref", "refs/pull/7/head", "topic")
    git(desk.folder, "switch", "-q", "main")
    await desk.open(location=f"file://{desk.folder}", git=True, ref="refs/pull/7/head", base="origin/main")
    assert "20\t+total" in await desk.text("read_diff")
    assert ".git" not in await desk.text("list_files")
    git(desk.folder, "update-ref", "refs/pull/7/head", "main")
    await desk.open()
    assert "total" in (await desk.read("app.py")).text
    await desk.open(session_id="two", ref="topic", base="HEAD~1")
    assert "20\t+total" in await desk.text("read_diff")
    with pytest.raises(Refusal, match="nowhere"):
        await open_workspace(replace(desk.source, session_id="three", ref="nowhere"), writable=False)
    assert sorted(path.name for path in (desk.home / "copies").iterdir()) == ["one", "two"]
