"""The tool servers of one run, and the three deadlines on them: to resolve, to start and to close."""

import asyncio
from collections.abc import Collection

from runs.kernel.errors import Stop
from runs.kernel.gate.gate import Gate
from runs.kernel.gate.state import RunState
from runs.kernel.limits.catalog import CATALOG
from runs.kernel.tool_servers.launch import resolve
from runs.kernel.tools.base import Tool
lazy from runs.kernel.tool_servers.connection import Connection

CLEANUP = "provider_cleanup_timeout_ms"


async def server_tools(gate: Gate, names: list[str]) -> dict[str, Tool]:
    """The named tools. Each server behind them is started once in a run, and closed when the run ends."""
    pool = gate.run.shared(_Pool)
    tools: dict[str, Tool] = {}
    wanted = {
        alias: own
        for alias, server in gate.run.terms.tool_servers.items()
        if (own := [name for name in names if name in server.remote_names])
    }
    await pool.start(gate, [alias for alias in wanted if alias not in pool.connections])
    async with gate.clock("selection_validation_timeout_ms"):
        for alias, own in wanted.items():
            tools |= await pool.connections[alias].tools(own)
    return tools


def server_instructions(gate: Gate, names: Collection[str]) -> list[str]:
    """For the system prompt: what each started server behind these tools says about using them."""
    paragraphs = []
    for alias, server in gate.run.terms.tool_servers.items():
        own = {name: remote for name, remote in server.remote_names.items() if name in names}
        if own and (words := gate.run.shared(_Pool).connections[alias].instructions):
            # The server knows its tools by its own names.
            tools = ", ".join(name if name == remote else f"{name} (its {remote})" for name, remote in own.items())
            paragraphs.append(f"Of the tool server {alias} you have {tools}. It gives these instructions:\n{words}")
    return paragraphs


class _Pool:
    def __init__(self, run: RunState) -> None:
        self.connections: dict[str, Connection] = {}
        self._run = run
        self._gate = Gate(run, run.terms.root.bundle.name, run.meters)  # The servers are the run's, not an agent's.
        run.cleanup.push_async_callback(self._close_all)

    async def start(self, gate: Gate, aliases: list[str]) -> None:
        """None is started until all are resolved. They then come up side by side."""
        if not aliases:
            return
        servers, keyring = self._run.terms.tool_servers, self._run.terms.keyring
        workspace = self._run.workspace.view.root if self._run.workspace else None
        async with gate.clock("local_preflight_timeout_ms"):
            launches = {alias: await resolve(alias, servers[alias], keyring, workspace) for alias in aliases}
        connect = await load_sdk()
        gate.ensure_running()
        for alias, launch in launches.items():
            if alias not in self.connections:  # Another agent may have come first.
                grace = gate.limit(CLEANUP) / 1000
                self.connections[alias] = connect(alias, servers[alias], launch, keyring, grace)

    async def _close_all(self) -> None:
        clock, at_once = asyncio.get_running_loop().time, self._was_cut_short()
        started = clock()
        in_time = await asyncio.gather(*(each.close(at_once=at_once) for each in self.connections.values()))
        self._run.meters.note(CLEANUP, round((clock() - started) * 1000))
        if late := [alias for alias, closed in zip(self.connections, in_time, strict=True) if not closed]:
            problem = f"{CLEANUP} limit {self._gate.limit(CLEANUP)} was exceeded by {', '.join(late)}"
            self._gate.breach(CLEANUP, fatal=False, message=f"{problem}; {CATALOG[CLEANUP].cure}")

    def _was_cut_short(self) -> bool:
        work = self._run.task
        stop = self._run.halted_by or (work.exception() if work and not work.cancelled() else None)
        return isinstance(stop, Stop) and stop.stopped in ("killed", "lost")


async def load_sdk() -> type[Connection]:
    """Off the event loop: the first use of the name loads it."""
    return await asyncio.to_thread(lambda: Connection)
