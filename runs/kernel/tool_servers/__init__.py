"""MCP tool servers that the host has installed."""

from runs.kernel.tool_servers.inspection import Inspection, Offer, inspect_server, misdeclared, too_slow_for_a_run
from runs.kernel.tool_servers.launch import missing_program
from runs.kernel.tool_servers.pool import server_instructions, server_tools

__all__ = [
    "Inspection",
    "Offer",
    "inspect_server",
    "misdeclared",
    "missing_program",
    "server_instructions",
    "server_tools",
    "too_slow_for_a_run",
]
