import asyncio
from concurrent.futures import ThreadPoolExecutor

from runs.kernel.workspace import Review, download_patch, prune_copies, review_changes
from runs.kernel.workspace.review import MAX_DIFF_BYTES, MAX_LISTED
from tests.kernel.workspace.desk import PRIVATE_KEY, fill, needs_git

pytestmark = needs_git
TOKEN = "ghp_" + "Zq7w" * 9


def review(desk):
    return review_changes(desk.home, "one", "acme", desk.keyring.mask)


async def test_it_shows_every_change_masked_and_nothing_hidden(desk):
    assert await review(desk) == Review()
    await desk.open({"a.py": f"{TOKEN}\nold\n", "gone": "x\n", "wide": "é\n".encode("utf-16")}, writable=True)
    assert await review(desk) == Review()
    (desk.copy / "gone").unlink()
    fill(desk.copy, {"a.py": f"{TOKEN}\nnew\n", "wide": "è\n".encode("utf-16"), "é.png": b"\0"})
    fill(desk.copy, {".env": "s3cret", "key.txt": PRIVATE_KEY})
    shown = await review(desk)
    statuses = {file.path: file.status for file in shown.files}
    assert statuses == {"a.py": "changed", "gone": "deleted", "wide": "changed", "é.png": "added"}
    assert "-old\n+new\n" in shown.diff and "-é\n+è\n" in shown.diff and "b/é.png differ" in shown.diff
    assert TOKEN not in shown.diff and "s3cret" not in shown.diff and not shown.is_cut
    assert prune_copies(desk.home, -1, []) == ([], ["one"])  # Looking is not downloading.


async def test_it_is_bounded(desk):
    await desk.open(writable=True)
    fill(desk.copy, {f"f{number}": "line\n" * 300 for number in range(300)} | {"a-large": "x\n" * 2_000_000})
    shown = await review(desk)
    assert (shown.count, len(shown.files), shown.is_cut) == (301, MAX_LISTED, True)
    assert len(shown.diff) <= MAX_DIFF_BYTES and "b/f0" in shown.diff


async def test_a_download_needs_none_of_the_loop_s_own_threads(desk):
    await desk.open(writable=True)
    await desk.write("f")
    closed = ThreadPoolExecutor()
    closed.shutdown()
    asyncio.get_running_loop().set_default_executor(closed)
    try:
        assert b"+new" in await download_patch(desk.home, "one", "acme")
    finally:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor())
