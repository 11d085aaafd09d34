"""The built-in tools."""

from runs.kernel.tools.base import Tool
from runs.kernel.tools.bubblewrap import sandbox_problem
from runs.kernel.tools.edit_file import EDIT_FILE
from runs.kernel.tools.execute import EXECUTE
from runs.kernel.tools.list_files import LIST_FILES
from runs.kernel.tools.read_diff import READ_DIFF
from runs.kernel.tools.read_file import READ_FILE
from runs.kernel.tools.search import SEARCH
from runs.kernel.tools.write_file import WRITE_FILE

__all__ = ["BUILT_IN", "sandbox_problem"]

BUILT_IN: dict[str, Tool] = {
    tool.name: tool for tool in (LIST_FILES, READ_FILE, READ_DIFF, SEARCH, WRITE_FILE, EDIT_FILE, EXECUTE)
}
