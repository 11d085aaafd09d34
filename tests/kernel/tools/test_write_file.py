import json

import pytest

from tests.kernel.workspace.desk import PRIVATE_KEY, git, needs_git, tree


async def test_a_write_replaces_the_file_whole_and_keeps_its_mode(desk):
    await desk.open({"run.sh": "old\n"}, writable=True)
    (desk.copy / "run.sh").chmod(0o750)
    with open(desk.copy / "run.sh") as reader:
        output = await desk.write("run.sh", "new\n")
        assert reader.read() == "old\n"
    assert output.detail == {"diff": "--- a/run.sh\n+++ b/run.sh\n@@ -1 +1 @@\n-old\n+new\n"}
    assert (desk.copy / "run.sh").stat().st_mode & 0o777 == 0o750


async def test_a_file_keeps_its_line_endings_and_bom(desk):
    await desk.open({"dos": "\ufeffa\r\nb\r\n"}, writable=True)
    await desk.write("dos", "a\nc\n")
    assert (desk.copy / "dos").read_bytes() == "\ufeffa\r\nc\r\n".encode()


@needs_git
async def test_a_small_edit_deep_in_a_long_file_has_a_small_true_diff(desk):
    old = "".join(f"line {number}\n" for number in range(20_000))
    await desk.open({"f": old}, writable=True)
    diff = (await desk.write("f", old.replace("line 15000\n", "changed\n"))).detail["diff"]
    assert "@@ -14998,7 +14998,7 @@" in diff
    git(desk.folder, "apply", input=diff.encode())
    assert tree(desk.folder) == tree(desk.copy)


async def test_a_large_diff_is_cut(desk):
    await desk.open({"f": "a\nb\n" * 50_000}, writable=True)
    diff = (await desk.write("f", "b\nc\n" * 50_000)).detail["diff"]
    assert len(diff) < 16_100 and diff.endswith("patch.]\n")


@pytest.mark.parametrize(
    ("path", "content", "cause"),
    [
        ("src", "x", "it is a folder"),
        ("new/", "x", "names a folder"),
        ("src/a.py/b", "x", "src/a.py is not a folder"),
        ("n" * 300, "x", "too long"),
        ("d/" * 150 + "f", "x", "nested"),
        ("key.txt", PRIVATE_KEY, "private key"),
        ("big", "x" * 2000, "PLNT_WORKSPACE_MAX_MB"),
    ],
    ids=range(7),
)
async def test_a_write_that_cannot_be_done_says_why_and_changes_nothing(desk, path, content, cause):
    await desk.open({"src/a.py": "a"}, writable=True, max_bytes=1000)
    output = await desk.write(path, content)
    assert not output.ok and cause in output.text
    assert tree(desk.copy) == tree(desk.folder)


async def test_writes_add_up_toward_the_size_limit(desk):
    await desk.open(writable=True, max_bytes=1000)
    assert [(await desk.write(path, "x" * 400)).ok for path in "aabc"] == [True, True, True, False]


@pytest.mark.parametrize("content", [{"name": "é", "private": True, "main": None}, [1, {}]])
async def test_a_json_file_s_content_may_be_the_value_itself(desk, content):
    await desk.open(writable=True)
    assert (await desk.write("package.json", content)).ok
    assert json.loads((desk.copy / "package.json").read_bytes()) == content
