import asyncio
import os
import random
import re
import tracemalloc

import psutil
import pytest

from runs.kernel.errors import UnusableCall
from runs.kernel.tools import BUILT_IN
from tests.support.waiting import eventually


@pytest.mark.parametrize("line", ["", "short", "é" * 70, "x" * 5000, "dos\r"])
async def test_following_the_pages_gives_every_line_once(desk, line):
    count = 90_000 // (len(line) + 3)
    await desk.open({"f": f"{line}\n" * count})
    seen, start = [], 1
    while start:
        text = (await desk.read("f", start=start)).text
        assert len(text.encode()) <= 16_000
        text, _, note = text.partition("\n[")
        seen += text.split("\n")
        start = note and int(re.search(r"start=(\d+)", note)[1])
    assert seen == [f"{number}\t{line.strip()}" for number in range(1, count + 1)]


@pytest.mark.parametrize(
    ("content", "args", "ok", "expected"),
    [
        ("a\nb\nc", {"start": "2", "end": 2}, True, "2\tb"),
        ("a\nb\nc", {"start": 3, "end": 99}, True, "3\tc"),
        ("a\nb", {"start": 0, "end": -1}, True, "1\ta\n2\tb"),
        ("\ufeffa\r\nb\u2028c\r\n", {}, True, "1\ta\n2\tb\u2028c"),
        (b"\xe9", {}, True, "[Each \ufffd stands for a byte that is not UTF-8. The file is not damaged.]\n1\t\ufffd"),
        ("", {}, True, "[The file is empty.]"),
        ("a\nb\n", {"start": 3}, False, "f: start is 3, but the file ends at line 2."),
        (b"\x89PNG\0", {}, False, "f: it is a binary file of 5 bytes, not text."),
    ],
)
async def test_reading_files_as_people_save_them(desk, content, args, ok, expected):
    await desk.open({"f": content})
    output = await desk.read("f", **args)
    assert (output.ok, output.text) == (ok, expected)


async def test_one_enormous_line_is_read_and_searched_in_bounded_memory(desk):
    await desk.open({"f": "x" * 20_000_000 + "needle" + "x" * 500 + "\nneedle two\n"})
    await desk.text("search", pattern="x")
    tracemalloc.start()
    first, second = await desk.read("f"), await desk.read("f", start=2)
    found = (await desk.text("search", pattern="needle")).split("\n")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "start=2" in first.text and second.text == "2\tneedle two"
    assert re.fullmatch("f:1: …x+needlex+…", found[0]) and found[1:] == ["f:2: needle two"]
    assert peak < 6_000_000  # A few batches, of a line of 20 MB.


async def test_a_file_with_an_odd_name_can_be_read_by_the_name_that_is_listed(desk):
    names = ["two\nlines", os.fsdecode(b"caf\xe9"), "é space", "back\\x41", "-dash"]
    await desk.open(dict.fromkeys(names, "here"))
    listed = (await desk.text("list_files")).split("\n")
    assert [(await desk.read(name)).text for name in listed] == ["1\there"] * len(names)


@pytest.mark.parametrize("path", ["/home/user/code/clac.py", "Calc.py", "src/clac.py", "../src/calc.py"])
async def test_a_missing_file_names_the_nearest_real_one(desk, path):
    await desk.open({"src/calc.py": "", "src/main.py": "", "README.md": ""})
    assert "Nearest: src/calc.py" in (await desk.read(path)).text


async def test_list_files_obeys_depth_and_drops_the_deepest_first(desk):
    await desk.open({"a/b/c.txt": "", "z.txt": ""})
    assert await desk.text("list_files") == "a/\na/b/\nz.txt"
    assert await desk.text("list_files", path="a", depth=5) == "a/b/\na/b/c.txt"
    await desk.open({f"a/{'n' * 100}{number}": "" for number in range(300)})
    text = await desk.text("list_files")
    assert len(text) <= 16_000 and "z.txt\n[There are more" in text


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("^b$", ["a.txt:2: b", "d/dos.txt:2: b"]),
        ("(?i)É", ["d/dos.txt:1: é"]),
        (r"a\s+b", ["[No matches.]"]),
        ("^$", ["a.txt:3: "]),
        ("caf. n", ["old.txt:1: caf\ufffd noir"]),
        (r"\Acaf", ["old.txt:1: caf\ufffd noir"]),
        ("last", ["a.txt:4: last last", "long.txt:40001: last"]),
    ],
)
async def test_search_matches_line_by_line(desk, pattern, expected):
    files = {"a.txt": "a\nb\n\nlast last", "d/dos.txt": "\ufeffé\r\nb\r\n", "blob": b"\0\nb\n"}
    await desk.open(files | {"long.txt": "filler\n" * 40_000 + "last\n", "old.txt": b"caf\xe9 noir"})
    assert (await desk.text("search", pattern=pattern)).split("\n") == expected


async def test_search_is_bounded_and_survives_any_pattern(desk):
    await desk.open({"f": ("a" * 5000 + "!\n") * 200})
    assert await desk.text("search", pattern="(a+)+$") == "[No matches.]"
    text = await desk.text("search", pattern="a")
    assert len(text.encode()) <= 16_000 and text.endswith("Narrow the pattern or the path.]")
    for pattern in ("f(", "(?=a)", r"\pL{900}"):
        output = await desk.call("search", pattern=pattern)
        assert not output.ok and "pattern" in output.text


async def test_long_searches_hold_up_nothing_and_stop_when_cancelled(desk):
    await desk.open({"endless": "text\n" * 2000, "small": "needle"})
    os.truncate(desk.folder / "endless", 10**12)

    def readers():
        return [file for file in psutil.Process().open_files() if file.path.endswith("/endless")]

    searches = [asyncio.create_task(desk.text("search", pattern="needle", path="endless")) for _ in range(8)]
    await eventually(lambda: len(readers()) == 8)
    assert await desk.text("search", pattern="needle", path="small") == "small:1: needle"
    for search in searches:
        search.cancel()
    await eventually(lambda: not readers())


@pytest.mark.parametrize(
    ("tool", "given", "parsed"),
    [
        ("list_files", {"path": None, "depth": "2"}, {"path": ".", "depth": 2}),
        ("read_file", {"path": "a", "start": 1.0}, {"path": "a", "start": None, "end": None}),
        ("search", {"pattern": 404}, {"pattern": "404", "path": "."}),
        ("execute", {"argv": '["sleep", 1]', "timeout": "30"}, {"argv": ["sleep", "1"], "timeout": 30}),
    ],
)
def test_arguments_are_taken_leniently_with_defaults_filled_in(tool, given, parsed):
    assert BUILT_IN[tool].parse(given) == parsed


@pytest.mark.parametrize(
    ("tool", "given", "cause"),
    [
        ("read_file", {}, "path: is required"),
        ("read_file", {"paths": "a"}, "did you mean path"),
        ("read_file", {"path": "a\0"}, "NUL"),
        ("read_file", {"path": "\ud800"}, "path"),
        ("read_file", {"path": "a", "start": 5, "end": 2}, "less than start"),
        ("list_files", {"depth": "deep"}, "depth: must be a valid integer"),
        ("write_file", {"path": "a", "content": None}, "content: is required"),
        ("write_file", {"path": "a", "content": "\ud800"}, "content"),
        ("execute", {"argv": "ls -l"}, "list of strings"),
        ("execute", {"argv": []}, "argv"),
        ("execute", {"argv": ["ls"], "timeout": "nan"}, "timeout"),
    ],
)
def test_bad_arguments_are_explained(tool, given, cause):
    with pytest.raises(UnusableCall, match=cause):
        BUILT_IN[tool].parse(given)


@pytest.mark.parametrize("pattern", ["^7 ", r"9\d\d$", "^$", "(?i)É", "b a?b?$"])
async def test_sifting_in_batches_finds_what_a_search_of_each_file_finds(desk, monkeypatch, pattern):
    chance = random.Random(1)
    words = ["a", "b", "ab", "7", "921", "é", "x" * 300, *(["filler"] * 60)]

    def text(lines):
        return chance.choice(["\n", "\r\n"]).join(" ".join(chance.choices(words, k=3)) for _ in range(lines))

    await desk.open({f"d{n % 7}/f{n}": text(chance.choice([0, 1, 5])) for n in range(200)} | {"long": text(4000)})
    monkeypatch.setattr("runs.kernel.tools.sieve._BATCH_BYTES", 2000)
    sifted = await desk.text("search", pattern=pattern)
    monkeypatch.setattr("runs.kernel.tools.search._MAX_SIFTED_PROGRAM", 0)
    assert sifted == await desk.text("search", pattern=pattern)
