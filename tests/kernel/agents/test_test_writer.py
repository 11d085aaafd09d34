"""The shipped test-writer, on a demo's real bug and in the real sandbox."""

from runs.config.bundles import SHIPPED_FOLDER
from runs.kernel.documents.bundle import load_folder
from runs.kernel.workspace import WorkspaceSource, session_patch
from tests.kernel.workspace.desk import needs_git, needs_sandbox
from tests.support.model_server import answer, call, look
from tests.support.planter import ROOT

WRITER = load_folder(SHIPPED_FOLDER / "test-writer")
SHOP = ROOT / "playground" / "demos" / "shop"
TEST = """import unittest
from {module} import Cart

class CartTest(unittest.TestCase):
    def test_carts_share_nothing(self):
        Cart().add("tea", 300)
        self.assertEqual(Cart().subtotal(), 0)
"""


def write_test(module):
    return call("write_file", {"path": "test_cart.py", "content": TEST.format(module=module)})


@needs_git
@needs_sandbox
async def test_it_can_write_a_test_run_it_and_mend_it(rig, model):
    run_tests = call("execute", {"argv": ["python3", "-m", "unittest"]})
    turns = look("cart.py"), run_tests, write_test("kart"), run_tests, write_test("cart"), run_tests, answer()
    script, source = model.script(*turns), WorkspaceSource(str(SHOP), rig.home, rig.session_id)
    assert (await rig.start(WRITER, script, source=source, read_only=False)).ending.outcome == "ok"
    assert "No module named 'kart'" in script.results[3] and "300 != 0" in script.results[5]
    assert b"+from cart import Cart" in session_patch(rig.home, rig.session_id)
    assert not (SHOP / "test_cart.py").exists()


async def test_when_read_only_it_is_told_to_say_that_nothing_was_run(rig, model):
    script = model.script(look(), answer())
    await rig.start(WRITER, script)
    prompt = script.heard[0].body["messages"][0]["content"]
    assert "You cannot use execute: this session is read-only." in prompt and "were not run" in prompt
