"""The folder that a session's tools work in."""

from runs.kernel.workspace.session import Workspace, open_workspace
from runs.kernel.workspace.source import WorkspaceSource, check_folder

__all__ = ["Workspace", "WorkspaceSource", "check_folder", "open_workspace"]
