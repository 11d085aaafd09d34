"""A real folder and home, and the built-in tools called on them directly."""

import os
import shutil
import subprocess
from dataclasses import replace

import pytest

from runs.kernel.documents.keyring import Keyring
from runs.kernel.errors import CallFailed, UnusableCall
from runs.kernel.tools import BUILT_IN, sandbox_problem
from runs.kernel.tools.base import Context, Output
from runs.kernel.workspace import WorkspaceSource, open_workspace

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs the program git")
needs_sandbox = pytest.mark.skipif(bool(sandbox_problem()), reason="needs the program bwrap, in working order")
PRIVATE_KEY = "-----BEGIN RSA PRIVATE KEY-----\n" + "s3cret" * 10 + "\n-----END RSA PRIVATE KEY-----\n"


def fill(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def git(folder, *arguments, input=None):
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    argv = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", *arguments]
    return subprocess.run(argv, cwd=folder, env=environment, input=input, capture_output=True, check=True).stdout


def tree(folder):
    """Each file's content and whether it may be run, or each link's target."""
    return {
        str(path.relative_to(folder)): (
            os.readlink(path) if path.is_symlink() else (path.read_bytes(), bool(path.stat().st_mode & 0o100))
        )
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }


class Desk:
    def __init__(self, base):
        self.folder, self.home = base / "project", base / "home"
        self.folder.mkdir()
        self.source = WorkspaceSource(str(self.folder), self.home, "one")
        self.workspace = None
        self.keyring = Keyring({})

    @property
    def copy(self):
        return self.source.home / "copies" / self.source.session_id / "files"

    async def open(self, files=None, writable=False, **changes):
        fill(self.folder, files or {})
        self.source = replace(self.source, **changes)
        self.workspace = await open_workspace(self.source, writable=writable)
        return self.workspace

    @property
    def context(self):
        return Context(self.workspace, 10**8, lambda size: None, 1, self.keyring)

    async def call(self, name, **args):
        tool = BUILT_IN[name]
        try:
            return await tool.run(self.context, tool.parse(args))
        except UnusableCall:
            raise
        except CallFailed as failure:
            return Output(failure.message, ok=False)

    async def text(self, name, **args):
        return (await self.call(name, **args)).text

    async def read(self, path, **args):
        return await self.call("read_file", path=path, **args)

    async def write(self, path, content="new\n"):
        return await self.call("write_file", path=path, content=content)

    async def edit(self, path, old, new):
        return await self.call("edit_file", path=path, old=old, new=new)

    async def shell(self, script, **args):
        return await self.call("execute", argv=["bash", "-c", script], **args)


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)
