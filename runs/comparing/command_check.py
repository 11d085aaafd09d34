"""A task's command, run in the sandbox on what a run left behind.

It gets a scratch copy, so that neither the workspace nor the run's own patch is changed by it.
"""

import asyncio
from dataclasses import replace
from pathlib import Path

from runs.comparing.checks import Finding
from runs.kernel.documents.keyring import Keyring
from runs.kernel.errors import CallFailed
from runs.kernel.tools.base import Context
from runs.kernel.tools.command import MAX_OUTPUT_BYTES
from runs.kernel.tools.execute import EXECUTE
from runs.kernel.workspace import WorkspaceSource, open_workspace
from runs.kernel.workspace.copies import copy_path, make_copy
from runs.kernel.workspace.disk import refusing, remove

ANSWER_FILE = "planter-answer.txt"
SECONDS = 300
_KEPT_CHARACTERS = 2000


async def run_command(command: str, answer: str, source: WorkspaceSource, keyring: Keyring) -> Finding:
    """Raises `Refusal` or `CallFailed` if it could not be tried, which says nothing about the run."""
    scratch = replace(source, session_id=f"{source.session_id}.check")
    folder = Path(copy_path(scratch.home, scratch.session_id))
    result = await open_workspace(source, writable=False)
    try:
        with refusing("The run's files could not be copied for its check"):
            await asyncio.to_thread(remove, folder)  # A crash may have left one.
            await result.in_turns(make_copy(result.view, scratch.home, scratch.session_id, scratch.max_bytes))
            workspace = await open_workspace(scratch, writable=True)
            _write_answer(workspace.writable_copy().files / ANSWER_FILE, answer)
        context = Context(workspace, MAX_OUTPUT_BYTES, lambda size: None, 0, keyring)
        output = await EXECUTE.run(context, {"argv": ["sh", "-c", command], "timeout": SECONDS})
    finally:
        await asyncio.to_thread(remove, folder)
    verdict, _, printed = keyring.scrub(output.text).partition("\n")
    passed = output.ok and output.detail is not None and output.detail["exit_code"] == 0
    return Finding(passed=passed, detail=f"{verdict}\n{printed[-_KEPT_CHARACTERS:]}")


def _write_answer(path: Path, answer: str) -> None:
    if path.is_dir() and not path.is_symlink():
        raise CallFailed(f"The workspace has a folder called {ANSWER_FILE}, where the answer should go.")
    path.unlink(missing_ok=True)  # It may be a link that the run made.
    with path.open("x", encoding="utf-8") as file:
        file.write(answer)
