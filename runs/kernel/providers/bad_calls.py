"""Tool calls that did not arrive as calls: written into the text, or rejected by the server.

Each becomes a call whose arguments do not parse. So it is never run, and the model is told to try again.
"""

import re
from collections.abc import Sequence

from runs.kernel.messages import ToolSchema
from runs.kernel.providers.calls import as_object

UNREADABLE = "unreadable_call"  # The tool's name, where none can be made out.
_SHOWN_CHARACTERS = 2000
_NAMED_WITHIN = 300
# As Groq, Ollama and llama.cpp say it.
REJECTED = re.compile(r"tool_use_failed|error parsing tool call|failed to parse tool call", re.IGNORECASE)
# Code is matched first and passed over: an answer may well quote a call.
_CODE_OR_CALL = re.compile(
    r"```.*?(?:```|\Z)|`[^`\n]*`|(?P<call>"
    r"<(?:tool_calls?|function_calls?|tool_use)>\s{0,20}(?:\[?\s{0,20}\{|<|[\w.-]{1,64}\s{0,20}<arg_key>)"
    r"|<tools?>\s{0,20}\{\s{0,20}\"name\"|<function=\w|<[^<>\s]{0,20}invoke name=\""
    r"|\[TOOL_CALLS\] ?[\[\w]|<\|python_tag\|>\S|<\|tool_call(?:_start\|)?>\S|<\|channel\|>\w+ to=functions\."
    r"|<[|\uff5c]tool[_\u2581]calls?[_\u2581](?:section_)?begin[|\uff5c]>)",
    re.DOTALL,
)
_FENCE = re.compile(r"\A```\w*|```\Z")
_WORD = re.compile(r"\w+")


def leaked_call_at(text: str, tools: Sequence[ToolSchema]) -> int | None:
    """Where a call in one of the usual chat templates' spellings begins."""
    if _is_bare_call(text, tools):
        return 0
    return next((found.start() for found in _CODE_OR_CALL.finditer(text) if found["call"]), None)


def _is_bare_call(text: str, tools: Sequence[ToolSchema]) -> bool:
    """The whole reply is the JSON of a call."""
    call = as_object(_FENCE.sub("", text.strip()).strip().removeprefix("[").removesuffix("]"))
    if not call or not call.keys() & {"arguments", "parameters"} or "description" in call:
        return False
    return any(tool.name == call.get("name") for tool in tools)


def as_bad_call(why: str, written: str, tools: Sequence[ToolSchema]) -> tuple[str, str]:
    """A name and arguments."""
    offered = {tool.name for tool in tools}
    name = next((word for word in _WORD.findall(written[:_NAMED_WITHIN]) if word in offered), UNREADABLE)
    return name, f"{why}: {written[:_SHOWN_CHARACTERS]}"
