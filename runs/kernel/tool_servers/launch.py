"""What it takes to reach a server: its program and environment, or its address and token. Nothing is started here."""

import asyncio
import os
import shutil
from dataclasses import dataclass, field
from functools import partial

from runs.kernel.documents.host import HttpTransport, StdioTransport, ToolServer
from runs.kernel.documents.keyring import Keyring
from runs.kernel.documents.workspace_mark import filled, is_marked, names_workspace
from runs.kernel.errors import Stop

# Those that the SDK's own client passes on, which servers count on, and two more.
INHERITED = ("HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LANG", "TMPDIR")


@dataclass(frozen=True)
class Program:
    argv: list[str]
    cwd: str
    env: dict[str, str] = field(repr=False)


@dataclass(frozen=True)
class Endpoint:
    url: str
    token: str | None = field(repr=False)


async def resolve(alias: str, server: ToolServer, keyring: Keyring, workspace: str | None) -> Program | Endpoint:
    """`workspace` is the folder of the session's workspace. Raises `Stop` with the fix."""
    transport = server.transport
    if isinstance(transport, HttpTransport):
        return Endpoint(transport.url, await keyring.secret(transport.credential) if transport.credential else None)
    if workspace is None and names_workspace(server):
        message = f"The tool server {alias} works on the session's workspace, and this session has none."
        raise Stop("error", "provider/server_unavailable", message, "Start a session that has a workspace.")
    try:
        program = await asyncio.to_thread(_locate, transport)
    except FileNotFoundError as missing:
        message = f"The tool server {alias} cannot start. {missing}"
        raise Stop("error", "provider/program_missing", message, "Then check it on the Tool servers page.") from None
    fill = partial(filled, workspace=workspace or "")
    # A value that starts so is a function that bash has exported.
    env = {name: os.environ[name] for name in INHERITED if not os.environ.get(name, "()").startswith("()")}
    for name, value in transport.env.items():
        env[name] = fill(value) if isinstance(value, str) else await keyring.secret(value.credential)
    return Program([program, *map(fill, transport.args)], _absolute(fill(transport.cwd or ".")), env)


def missing_program(server: ToolServer) -> str | None:
    """Why the server's program could not be started, with the fix, or None. It starts nothing."""
    try:
        if isinstance(server.transport, StdioTransport):
            _locate(server.transport)
    except FileNotFoundError as missing:
        return str(missing)
    return None


def _absolute(folder: str) -> str:
    return os.path.abspath(os.path.expanduser(folder))


def _locate(transport: StdioTransport) -> str:
    """Never in the workspace, whose files are not the operator's."""
    folder = _absolute(transport.cwd if transport.cwd and not is_marked(transport.cwd) else ".")
    if not os.path.isdir(folder):
        raise FileNotFoundError(f"The folder {folder} does not exist. Make it, or change the server's Folder.")
    command, own_path = os.path.expanduser(transport.command), transport.env.get("PATH")
    if os.sep in command:
        command = os.path.join(folder, command)
    if found := shutil.which(command, path=own_path if isinstance(own_path, str) else None):
        return os.path.abspath(found)
    if os.sep in command and os.path.isfile(command):
        raise FileNotFoundError(f"The program {command} is not executable. Allow it with chmod +x.")
    if " " in transport.command:
        fix = "Put the program alone in transport.command, and its arguments in transport.args."
    else:
        fix = "Install it, or give its full path in the server's Command."
    raise FileNotFoundError(f"The program {transport.command} was not found. {fix}")
