"""The folder that a session's tools work in. Those that are not async block: call them in a thread."""

from runs.kernel.workspace.browsing import Item, browse, preview
from runs.kernel.workspace.clones import commit_of, fetch_clone, public_url
from runs.kernel.workspace.copies import has_copy
from runs.kernel.workspace.opened import OpenWorkspace, open_workspace
from runs.kernel.workspace.patch import download_patch, save_patch, session_patch
from runs.kernel.workspace.prune import prune_clones, prune_copies
from runs.kernel.workspace.repository import check_revision
from runs.kernel.workspace.review import Review, review_changes
from runs.kernel.workspace.source import WorkspaceSource, check_folder

__all__ = [
    "Item",
    "OpenWorkspace",
    "Review",
    "WorkspaceSource",
    "browse",
    "check_folder",
    "check_revision",
    "commit_of",
    "download_patch",
    "fetch_clone",
    "has_copy",
    "open_workspace",
    "preview",
    "prune_clones",
    "prune_copies",
    "public_url",
    "review_changes",
    "save_patch",
    "session_patch",
]
