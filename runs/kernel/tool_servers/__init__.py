"""MCP tool servers that the host has installed."""

from runs.kernel.tool_servers.launch import missing_program
from runs.kernel.tool_servers.pool import check_server, server_tools

__all__ = ["check_server", "missing_program", "server_tools"]
