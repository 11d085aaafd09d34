"""Reading the repository that a workspace lies in.

Its settings can name programs for git to run: filters, diff drivers, a file monitor, a remote to fetch missing objects
from. So git is never given it. It gets a stand-in, which links to the objects and refs, and has none of the settings.
"""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from runs.kernel.errors import Refusal
from runs.kernel.workspace.git_process import Git
from runs.kernel.workspace.ignore_files import git_folders, is_repository
from runs.kernel.workspace.jobs import Job

_SHARED = ("objects", "refs", "packed-refs", "reftable", "shallow")
_OWN = ("reftable", "FETCH_HEAD", "ORIG_HEAD")
_FORMATS = r"^extensions\.(objectformat|refstorage)$"
_REVISION = re.compile(r"(?P<name>[\w@][^\s~^:?*\[\\]*)(?P<steps>([~^]\d{0,6})*)")


def check_revision(key: str, revision: str) -> tuple[str, str]:
    """Its name, and any steps back from there, such as ~2. Git can take neither for an option or a refspec."""
    parts = _REVISION.fullmatch(revision) if len(revision) <= 255 and revision.isprintable() else None
    if parts is None or ".." in revision or "@{" in revision:
        message = f"{key}: {revision!r:.80} does not name a branch, tag or commit, as main, origin/main or HEAD~1 do."
        raise Refusal("workspace/invalid_ref", message)
    return parts["name"], parts["steps"]


def top_of(folder: str) -> Path | None:
    """The top of the working tree that holds the folder."""
    return next((each for each in (Path(folder), *Path(folder).parents) if is_repository(f"{each}/")), None)


def stand_in_for(workspace: str, empty_folder: Path) -> Job[Git]:
    """Raises `Refusal` or `OSError`."""
    if (top := top_of(workspace)) is None:
        raise Refusal("workspace/no_repository", "base: the workspace is not in a git repository, so it has no base.")
    own, shared = map(Path, git_folders(f"{top}/"))
    our_own, our_shared = empty_folder / "own", empty_folder / "shared"
    _link(our_shared, shared, _SHARED)
    _link(our_own, own, (*_OWN, *(index.name for index in own.glob("sharedindex.*"))))
    (our_own / "commondir").write_text(str(our_shared))
    shutil.copy(own / "HEAD", our_own)
    with suppress(FileNotFoundError):
        shutil.copy2(own / "index", our_own)  # A copy, since a diff may refresh it.
    git = Git(str(our_own), workspace, {"GIT_WORK_TREE": str(top), "GIT_NO_REPLACE_OBJECTS": "1"})
    formats = yield from git.ask("config", f"--file={shared}/config", "--get-regexp", _FORMATS)
    extensions = "".join(f"{key} = {value}\n" for key, value in re.findall(r"(?m)^extensions\.(\w+) (\w+)$", formats))
    settings = f"[core]\nrepositoryFormatVersion = 1\nfileMode = false\n[extensions]\n{extensions}"
    (our_shared / "config").write_text(settings)
    return git


def _link(folder: Path, real: Path, names: tuple[str, ...]) -> None:
    folder.mkdir()
    for name in names:
        if os.path.exists(real / name):
            (folder / name).symlink_to(real / name)


def merge_base(git: Git, base: str) -> Job[str]:
    """Where the checked-out commit parted from `base`. Raises `Refusal` with the fix."""
    check_revision("base", base)
    commit = yield from git.ask("rev-parse", "--verify", "--end-of-options", f"{base}^{{commit}}")
    if commit and (found := (yield from git.ask("merge-base", commit, "HEAD"))):
        return found
    problem = f"{base} shares no history with HEAD" if commit else f"the repository has no {base}"
    fix = "Check the name, or fetch it with `git fetch origin`."
    if (yield from git.ask("rev-parse", "--is-shallow-repository")) == "true":
        problem += ", and this is a shallow clone"
        fix = (
            "Fetch its history with `git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`. "
            "In GitHub Actions, give actions/checkout `fetch-depth: 0`."
        )
    raise Refusal("workspace/no_base", f"base: {problem}. {fix}")
