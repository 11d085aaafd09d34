"""Starting a tool server from a page, and what the page then says."""

from dataclasses import dataclass

from asgiref.sync import async_to_sync

from runs.config import policy
from runs.config.tool_servers import ToolServerEdit
from runs.kernel.tool_servers import Inspection, inspect_server, misdeclared, too_slow_for_a_run

PATIENCE_MS = 45_000  # A launcher may download the server first, and a proxy gives up after a minute.


@dataclass(frozen=True)
class Verdict:
    found: Inspection
    warnings: list[str]

    @property
    def tone(self) -> str:
        if self.found.problem:
            return "bad"
        return "warn" if self.warnings else "good"


def verdict_on(edit: ToolServerEdit, alias: str) -> Verdict:
    host = edit.with_secrets()
    server = host.tool_servers[alias]
    found = async_to_sync(inspect_server)(alias, server, policy.keyring_of(host), PATIENCE_MS)
    return Verdict(found, [*too_slow_for_a_run(found, host), *misdeclared(server, found.offers)])
