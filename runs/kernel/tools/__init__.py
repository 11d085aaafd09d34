"""The built-in tools."""

from runs.kernel.tools.base import Tool
from runs.kernel.tools.list_files import LIST_FILES
from runs.kernel.tools.read_file import READ_FILE
from runs.kernel.tools.search import SEARCH

BUILT_IN: dict[str, Tool] = {tool.name: tool for tool in (LIST_FILES, READ_FILE, SEARCH)}
