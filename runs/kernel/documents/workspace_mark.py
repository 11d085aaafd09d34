"""`{workspace}` in a stdio server's arguments, folder or variables stands for the session's workspace."""

import re
from collections.abc import Mapping

from runs.kernel.documents.host import StdioTransport, ToolServer

# The second spelling is that of editors, from whose settings people copy a server's command.
_MARK = re.compile(r"(?<!\$)\{workspace\}|\$\{workspaceFolder\}")


def is_marked(text: str) -> bool:
    return bool(_MARK.search(text))


def filled(text: str, workspace: str) -> str:
    return _MARK.sub(lambda _: workspace, text)


def names_workspace(server: ToolServer) -> bool:
    transport = server.transport
    if not isinstance(transport, StdioTransport):
        return False
    texts = [*transport.args, transport.cwd, *transport.env.values()]
    return any(is_marked(text) for text in texts if isinstance(text, str))


def workspace_tools(servers: Mapping[str, ToolServer]) -> set[str]:
    """The tools that work on the session's workspace, by the names that bundles use."""
    return {*server.remote_names for server in servers.values() if names_workspace(server)}
