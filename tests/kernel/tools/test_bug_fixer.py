"""The shipped bug-fixer, on a real module of over 100 KB and in the real sandbox."""

import subprocess

from runs.config.bundles import SHIPPED_FOLDER
from runs.kernel.documents.bundle import load_folder
from runs.kernel.workspace import session_patch
from tests.kernel.workspace.desk import fill, git, needs_git, needs_sandbox
from tests.support.model_server import answer, call, look

FIXER = load_folder(SHIPPED_FOLDER / "bug-fixer")
SOURCE = "import _pydecimal; print(open(_pydecimal.__file__).read())"
RIGHT, WRONG = "return self._sign == 1\n", "return self._sign == 2\n"


@needs_git
@needs_sandbox
async def test_it_mends_one_line_of_a_large_file_and_runs_the_check(desk, rig, model):
    module = subprocess.check_output(["/usr/bin/python3", "-c", SOURCE], text=True)  # The Python that will run it.
    assert len(module) > 100_000 and module.count(RIGHT) == 1
    fill(desk.folder, {"money.py": module.replace(RIGHT, WRONG)})
    check = call("execute", {"argv": ["python3", "-c", "import money; assert money.Decimal(-1).is_signed()"]})
    mend = call("edit_file", {"path": "money.py", "old": WRONG, "new": RIGHT})
    script = model.script(look("money.py"), check, mend, check, answer())
    assert (await rig.start(FIXER, script, source=desk.source, read_only=False)).ending.outcome == "ok"
    assert script.results[1].startswith("Exit code 1") and script.results[3].startswith("Exit code 0")
    git(desk.folder, "apply", input=session_patch(desk.home, "one"))
    assert (desk.folder / "money.py").read_text() == module


async def test_when_read_only_it_is_offered_no_write(rig, model):
    script = model.script(look(), answer())
    await rig.start(FIXER, script)
    assert {tool["function"]["name"] for tool in script.heard[0].body["tools"]} == {"list_files", "read_file", "search"}
