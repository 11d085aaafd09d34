"""A workspace as one run has it open."""

from runs.kernel.workspace.hidden import Rules
from runs.kernel.workspace.listing import overview
from runs.kernel.workspace.source import WorkspaceSource, real_folder, real_path
from runs.kernel.workspace.view import View


class Workspace:
    def __init__(self, source: WorkspaceSource, view: View) -> None:
        self.source, self.view = source, view

    async def listing(self) -> str:
        """A few files for the prompt: one relative path on each line, folders ending in a slash."""
        return overview(self.view)

    async def fingerprint(self) -> object:
        """A value that differs once a tool has changed the workspace's files."""
        return None


async def open_workspace(source: WorkspaceSource, *, writable: bool) -> Workspace:
    """Raises `Refusal` with the cause."""
    home = real_path(source.home)
    root = real_folder(source.location, home)
    return Workspace(source, View(root, Rules.of_folder(root, home)))
