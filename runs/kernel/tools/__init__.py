"""The built-in tools."""

from runs.kernel.tools.base import Tool

BUILT_IN: dict[str, Tool] = {}
