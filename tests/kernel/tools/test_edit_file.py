import asyncio

import pytest

from runs.kernel.errors import CallFailed, UnusableCall
from runs.kernel.tools import BUILT_IN
from tests.kernel.workspace.desk import tree

CODE = "def total(items):\n\tprice = 0\n\tfor item in items:\n\t\tprice += item.cost\n\treturn price\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
async def test_an_edit_deep_in_a_large_file_changes_one_place(desk, ending):
    before = "".join(f"row {number}{ending}" for number in range(50_000))
    await desk.open({"f": before}, writable=True)
    output = await desk.edit("f", "row 40000\nrow 40001\n", "a\nb\nc\n")
    assert output.text.startswith("Edited f at line 40001")
    assert "\n-row 40000\n-row 40001\n+a\n+b\n+c\n" in output.detail["diff"]
    expected = before.replace(f"row 40000{ending}row 40001", ending.join("abc"))
    assert (desk.copy / "f").read_bytes() == expected.encode()


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("a\nb", "b", "b\n", "a\nb\n"),
        ("a\nb\nc\n", "b\n", "", "a\nc\n"),
        ("a\r\nb\r\n", "a\r\nb", "a\r\nx\r\nb", "a\r\nx\r\nb\r\n"),
        ("a\r\nb\nc\r\n", "a\nb\nc", "A\nb\nC", "A\r\nb\nC\r\n"),
        ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
        ("a\rb\r", "b", "c", "a\rc\r"),
        ("a\nb\n", "a\n", "a", "ab\n"),
        ("\ufeffa\n", "a", "é", "\ufeffé\n"),
    ],
)
async def test_every_other_byte_is_kept(desk, before, old, new, after):
    await desk.open({"f": before}, writable=True)
    assert (await desk.edit("f", old, new)).ok
    assert (desk.copy / "f").read_bytes() == after.encode()


@pytest.mark.parametrize(
    ("path", "old", "advice"),
    [
        ("f.py", "price", "3 places in f.py, at lines 2, 4, 5."),
        ("f.py", "    for item in items:\n        price += item.cost", "3\t\tfor item in items:\n4\t\t\tprice +="),
        ("f.py", "price += item.costs * 2", "4\t\t\tprice += item.cost"),
        ("f.py", "2\t\tprice = 0", "Leave the line numbers"),
        ("f.py", "zebra", "Read the file again"),
        ("f.py", "new", "old and new are the same"),
        ("run", "aa", "2 places"),
        ("blob", "a", "binary"),
        ("new/g.py", "a", "Nearest: f.py"),
    ],
)
async def test_an_edit_that_cannot_be_placed_changes_nothing_and_helps(desk, path, old, advice):
    await desk.open({"f.py": CODE, "run": "aaa", "blob": b"a\0"}, writable=True)
    output = await desk.edit(path, old, "new")
    assert not output.ok and advice in output.text
    assert tree(desk.copy) == tree(desk.folder) and not (desk.copy / "new").exists()


async def test_an_empty_old_points_to_write_file(desk):
    with pytest.raises(UnusableCall, match="write_file"):
        await desk.edit("f", "", "x")


async def test_edits_at_once_all_take_effect(desk):
    await desk.open({"f": "".join(f"<{number}>\n" for number in range(5000))}, writable=True)
    await asyncio.gather(*(desk.edit("f", f"<{number}>", "done") for number in range(20)))
    assert (desk.copy / "f").read_text().count("done") == 20


@pytest.mark.parametrize(
    ("tool", "args"),
    [("edit_file", {"path": "f", "old": "a", "new": "b"}), ("write_file", {"path": "new/deep/f", "content": "b"})],
)
async def test_a_preview_is_the_call_s_diff_and_changes_nothing(desk, tool, args):
    await desk.open({"f": "a\n"}, writable=True)
    diff = await BUILT_IN[tool].preview(desk.context, args)
    assert [(path.name, path.read_text()) for path in desk.copy.iterdir()] == [("f", "a\n")]
    assert "+b" in diff and (await desk.call(tool, **args)).detail == {"diff": diff}
    with pytest.raises(CallFailed):
        await BUILT_IN[tool].preview(desk.context, args | {"path": ".env"})
