"""What it takes to reach a server: its program and environment, or its address and token. Nothing is started here."""

import asyncio
import os
import shutil
from dataclasses import dataclass, field

from runs.kernel.documents.host import HttpTransport, StdioTransport, ToolServer
from runs.kernel.documents.keyring import Keyring
from runs.kernel.errors import Stop

INHERITED = ("PATH", "HOME", "LANG", "TMPDIR")


@dataclass(frozen=True)
class Program:
    argv: list[str]
    cwd: str
    env: dict[str, str] = field(repr=False)


@dataclass(frozen=True)
class Endpoint:
    url: str
    token: str | None = field(repr=False)


async def resolve(alias: str, server: ToolServer, keyring: Keyring) -> Program | Endpoint:
    """Raises `Stop` with the fix."""
    transport = server.transport
    if isinstance(transport, HttpTransport):
        return Endpoint(transport.url, await keyring.secret(transport.credential) if transport.credential else None)
    try:
        program = await asyncio.to_thread(_locate, transport)
    except FileNotFoundError as missing:
        message, hint = missing.args[0], f"Then `planter doctor --connect` checks {alias}."
        raise Stop(
            "error", "provider/program_missing", f"The tool server {alias} cannot start. {message}", hint
        ) from None
    env = {name: os.environ[name] for name in INHERITED if name in os.environ}
    for name, value in transport.env.items():
        env[name] = value if isinstance(value, str) else await keyring.secret(value.credential)
    return Program([program, *transport.args], _folder(transport), env)


def missing_program(server: ToolServer) -> str | None:
    """Why the server's program could not be started, with the fix, or None. It starts nothing."""
    try:
        if isinstance(server.transport, StdioTransport):
            _locate(server.transport)
    except FileNotFoundError as missing:
        return str(missing)
    return None


def _folder(transport: StdioTransport) -> str:
    return os.path.abspath(os.path.expanduser(transport.cwd or "."))


def _locate(transport: StdioTransport) -> str:
    command, folder, own_path = os.path.expanduser(transport.command), _folder(transport), transport.env.get("PATH")
    if not os.path.isdir(folder):
        raise FileNotFoundError(f"The folder {folder} does not exist. Make it, or change transport.cwd.")
    if os.sep in command:
        command = os.path.join(folder, command)
    if found := shutil.which(command, path=own_path if isinstance(own_path, str) else None):
        return os.path.abspath(found)
    if os.sep in command and os.path.isfile(command):
        raise FileNotFoundError(f"The program {command} is not executable. Allow it with chmod +x.")
    if " " in transport.command:
        fix = "Put the program alone in transport.command, and its arguments in transport.args."
    else:
        fix = "Install it, or set transport.command to its full path."
    raise FileNotFoundError(f"The program {transport.command} was not found. {fix}")
