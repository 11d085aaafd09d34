"""The tools that one agent, workflow or mission is offered, and the check of a call against them."""

from collections.abc import Iterable
from contextlib import suppress

from runs.kernel.errors import UnusableCall
from runs.kernel.gate.gate import Gate
from runs.kernel.messages import ToolCall
from runs.kernel.providers.framing import parse
from runs.kernel.text import Json, cut, suggestion
from runs.kernel.tool_servers import server_tools
from runs.kernel.tools import BUILT_IN
from runs.kernel.tools.base import Tool


class Toolbox:
    def __init__(self, gate: Gate, tools: Iterable[Tool]) -> None:
        self._terms = gate.run.terms
        self.tools = {tool.name: tool for tool in tools}

    @classmethod
    async def open(cls, gate: Gate, declared: Iterable[str]) -> Toolbox:
        """The declared tools, less those withheld. Starts the tool servers behind them, once in a run."""
        names = [name for name in declared if not gate.run.terms.why_withheld(name)]
        remote = [name for name in names if name in gate.run.terms.remote_tools]
        known = BUILT_IN | await server_tools(gate, remote) if remote else BUILT_IN
        return cls(gate, (known[name] for name in names))

    def check(self, name: str, args: object) -> tuple[Tool, Json]:
        """The tool, and its arguments with defaults filled in. Raises `UnusableCall`."""
        if name not in self.tools:
            if reason := self._terms.why_withheld(name):
                raise UnusableCall(f"{name} is refused: {reason}.")
            offered = f"Your tools are {', '.join(self.tools)}." if self.tools else "You have no tools."
            raise UnusableCall(f"There is no tool called {cut(name, 100)}{suggestion(name, self.tools)}. {offered}")
        if not isinstance(args, dict):
            raise UnusableCall(f"The arguments of {name} must be one complete JSON object. The call was not run.")
        return self.tools[name], self.tools[name].parse(args)

    def check_leniently(self, name: str, args: object) -> tuple[Tool, Json, str]:
        """A weak model invents an argument, and keeps to it however often it is refused. A built-in read does no harm
        without it. The third value tells the model what was left out."""
        tool = self.tools.get(name)
        if tool and tool is BUILT_IN.get(name) and tool.effect == "read" and isinstance(args, dict):
            known = tool.parameters["properties"]
            if invented := ", ".join(key for key in args if key not in known):
                remark = f"\n[{name} has no {cut(invented, 200)}, so that was left out. It takes {', '.join(known)}.]"
                with suppress(UnusableCall):
                    return tool, tool.parse({key: args[key] for key in args if key in known}), remark
        return *self.check(name, args), ""


def arguments_of(call: ToolCall) -> Json | str:
    """The arguments as an object, or else the start of what the model wrote."""
    try:
        args = parse(call.arguments.strip().encode() or b"{}")
    except ValueError:
        args = None
    return args if isinstance(args, dict) and _is_shallow(args, 32) else cut(call.arguments, 2000)


def _is_shallow(value: object, depth: int) -> bool:
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth > 0 and all(_is_shallow(member, depth - 1) for member in members)
