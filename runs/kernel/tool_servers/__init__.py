"""MCP tool servers that the host has installed."""

from runs.kernel.gate.core import Gate
from runs.kernel.tools.base import Tool


async def server_tools(gate: Gate, names: list[str]) -> dict[str, Tool]:
    """The named tools. Each server behind them is started once in a run, and closed when the run ends."""
    raise NotImplementedError
