"""Adding, changing and removing a tool server in the host document."""

import re

from runs.config.edit import HostEdit, KeySources
from runs.kernel.documents.host import ToolServer
from runs.kernel.errors import Refusal
from runs.kernel.text import Json, suggestion
from runs.kernel.tools import BUILT_IN


class ToolServerEdit(HostEdit):
    def find(self, alias: str) -> ToolServer:
        if alias not in self.host.tool_servers:
            known = suggestion(alias, self.host.tool_servers)
            raise Refusal("provider/server_unknown", f"No tool server called {alias:.80} is installed{known}.", 404)
        return self.host.tool_servers[alias]

    def put(self, alias: str, entry: Json, sources: KeySources) -> None:
        self._put(self.host.document(), alias, entry, sources)

    def name_for(self, alias: str, remote: str) -> str:
        """A name for bundles to use: the tool's own, as far as that is an identifier and free."""
        installed = self.in_force.tool_servers.get(alias)
        if installed and installed.remote_names.get(remote) == remote:
            return remote  # Bundles may be using it.
        others = (server for each, server in self.in_force.tool_servers.items() if each != alias)
        taken = {*BUILT_IN, *(name for server in others for name in server.remote_names)}
        name = _identifier(remote)
        return _identifier(f"{alias}_{remote}") if name in taken else name


def _identifier(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_]", "_", text)
    return (f"_{name}" if name[:1].isdigit() else name)[:64]
