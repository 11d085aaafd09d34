import pytest

FILES = {name: f"in {name}" for name in ("cart.py", "src/stock.py", "src/util.py", "tests/util.py", "tests/cart.py")}


@pytest.mark.parametrize(
    ("path", "real"),
    [
        ("/home/user/workspace/cart.py", "cart.py"),
        ("stock.py", "src/stock.py"),
        ("~/project/src/util.py", "src/util.py"),
        ("C:\\code\\tests\\cart.py", "tests/cart.py"),
        ("'cart.py:12'", "cart.py"),
    ],
)
async def test_a_read_uses_the_one_file_that_the_tail_names_and_says_so(desk, path, real):
    await desk.open(FILES)
    note, text = (await desk.read(path)).text.split("\n")
    assert note.endswith(f"so this is {real}.]") and text == f"1\tin {real}"


@pytest.mark.parametrize("path", ["/home/user/util.py", "../cart.py", "/home/user/src", "/home/user/.env"])
async def test_a_tail_that_names_several_or_none_in_sight_is_missing(desk, path):
    await desk.open(FILES | {".env": ""})
    output = await desk.read(path)
    assert not output.ok and "Nearest: " in output.text


async def test_a_write_never_guesses(desk):
    await desk.open(FILES, writable=True)
    assert "Nearest: src/stock.py" in (await desk.edit("/home/user/stock.py", "in", "out")).text


@pytest.mark.parametrize(
    ("path", "files"),
    [
        ("/home/user/workspace", FILES),
        ("/", FILES),
        ("<project_root>", FILES),
        ("/path/to/your/app", FILES),
        ("*", FILES),
        ("/home/user/workspace/src/", ["src/stock.py", "src/util.py"]),
        ("/app/stock.py", ["src/stock.py"]),
        ("c*.py", ["cart.py", "tests/cart.py"]),
        ("/repo/src/**/u*.py", ["src/util.py"]),
        ("lib", []),
        ("/etc", []),
    ],
)
async def test_list_files_and_search_take_invented_folders_and_globs(desk, path, files):
    await desk.open(FILES)
    for output in await desk.call("list_files", path=path), await desk.call("search", pattern="in", path=path):
        found = {line.partition(":")[0] for line in output.text.split("\n")}
        assert output.ok == bool(files) and found & set(FILES) == set(files)
