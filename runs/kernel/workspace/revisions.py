"""A session's own checkout of a git URL: at its `ref`, with just enough history to reach its `base`."""

from functools import partial
from pathlib import Path

from runs.kernel.errors import Refusal
from runs.kernel.workspace.clones import check_url, contact, public_url, watch_size
from runs.kernel.workspace.git_process import Git, git_program
from runs.kernel.workspace.jobs import in_turns
from runs.kernel.workspace.process import supervise
from runs.kernel.workspace.repository import check_revision
from runs.kernel.workspace.source import WorkspaceSource

_HEAD, _BASE = "refs/planter/head", "refs/planter/base"
_FETCH = "fetch --quiet --no-tags --no-recurse-submodules --no-auto-gc"
_DEPTHS = (1, 50, 1000, 2**31 - 1)  # The last is git's word for all.


async def check_out(source: WorkspaceSource, folder: Path) -> str | None:
    """Make the empty `folder` a working tree. Returns what its base is called there. Raises `Refusal`."""
    url = check_url(source.location)
    git = Git(f"{folder}/.git", str(folder), {"GIT_WORK_TREE": str(folder)})
    refspec, head = _fetched_as(_HEAD, "ref", source.ref or "HEAD")
    refspecs, base = [refspec], None
    if source.base:
        refspec, base = _fetched_as(_BASE, "base", source.base)
        if check_revision("base", source.base)[0] == "HEAD":  # As in a folder: what is checked out.
            base = head + source.base.removeprefix("HEAD")
        else:
            refspecs.append(refspec)
    await in_turns(git.run("init", "--template="), source.tenant)
    for depth in _DEPTHS:
        command = [f"--git-dir={git.repository}", *_FETCH.split(), f"--depth={depth}"]
        await contact(url, command, refspecs, folder, source.max_bytes)
        if await in_turns(git.ask("merge-base", head, base or head), source.tenant):
            await _write_files(git, head, source.max_bytes)
            return base
    names = " and ".join(filter(None, [source.ref or "HEAD", source.base]))
    raise Refusal("workspace/no_base", f"In {public_url(url)}, no commit was found that belongs to {names}.")


async def _write_files(git: Git, commit: str, max_bytes: int) -> None:
    argv = [git_program(), "-C", git.cwd, "checkout", "--quiet", "--detach", commit]
    if await supervise(argv, git.environment, lambda _: None, [partial(watch_size, Path(git.cwd), max_bytes)]):
        raise Refusal("workspace/clone_failed", "ref: its files could not be checked out.")


def _fetched_as(ours: str, key: str, revision: str) -> tuple[str, str]:
    """The refspec that fetches it, and how it is then spelt. The URL is what a clone would call origin."""
    name, steps = check_revision(key, revision)
    return f"+{name.removeprefix('origin/')}:{ours}", ours + steps
