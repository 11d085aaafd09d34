"""Tools as a program sees them: functions that take their schema's properties in order, and return text or raise."""

import keyword

from runs.kernel.errors import CallFailed, UnusableCall
from runs.kernel.gate.gate import Gate
from runs.kernel.gate.tool_call import Side, ToolUse
from runs.kernel.interpreter.errors import ProgramError
from runs.kernel.interpreter.execution import Call, Raise
from runs.kernel.interpreter.values import copy_out
from runs.kernel.record.transcript import Branch
from runs.kernel.text import Json, cut, suggestion
from runs.kernel.toolbox import Toolbox
from runs.kernel.tools.base import Tool

_ARGUMENTS = "capability_argument_bytes"
_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "array": "list", "object": "dict"}


class ToolFunctions:
    def __init__(self, gate: Gate, toolbox: Toolbox, side: Side, inside: int | None = None) -> None:
        self._gate, self._toolbox, self._side, self._inside = gate, toolbox, side, inside

    def ensure_known(self, name: str) -> None:
        """A withheld tool is known, so that a call of it is refused on the record."""
        if name not in self._toolbox.tools and not self._gate.run.terms.why_withheld(name):
            raise Raise(NameError(f"name {cut(name, 100)!r} is not defined{suggestion(name, self._toolbox.tools)}"))

    async def call(self, branch: Branch, call: Call) -> str:
        self.ensure_known(call.name)
        use = ToolUse(self._gate, branch, call.name, {}, self._side, self._inside)
        try:
            use.args = await self._arguments(call)
            tool, parsed = self._toolbox.check(call.name, use.args)
        except UnusableCall as unusable:
            output = use.refuse(unusable.message)
        except CallFailed as failure:
            raise Raise(RuntimeError(failure.message)) from None
        else:
            output = await use.run(tool, parsed)
        if not output.ok:
            raise Raise(RuntimeError(output.text))
        return output.text

    async def _arguments(self, call: Call) -> Json:
        tool = self._toolbox.tools.get(call.name)
        room = self._gate.limit(_ARGUMENTS)
        try:
            args, size = await copy_out(_by_name(tool, call) if tool else call.kwargs, room, as_json=True)
        except ProgramError as error:
            raise UnusableCall(str(error)) from None
        if size > room:  # Too large to hand to the gate, but a call all the same.
            self._gate.admit(self._side, call.name)
            self._gate.check(_ARGUMENTS, size, fatal=False)
        return dict(args)


def _by_name(tool: Tool, call: Call) -> Json:
    named = dict(zip(tool.parameters.get("properties", {}), call.args, strict=False))
    if len(named) < len(call.args):
        raise UnusableCall(f"{signature(tool)} was given too many arguments.")
    if twice := named.keys() & call.kwargs.keys():
        raise UnusableCall(f"{signature(tool)} was given {min(twice)} twice.")
    return named | call.kwargs


def signature(tool: Tool) -> str:
    """As Python, for the model to read and for the type checker."""
    required, parameters = tool.parameters.get("required", []), []
    optional = False  # Python allows no required parameter after an optional one.
    for name, rule in tool.parameters.get("properties", {}).items():
        if not is_name(name):
            parameters.append("**more")
            break
        rule = rule if isinstance(rule, dict) else {}
        optional |= name not in required
        kind, default = _TYPES.get(str(rule.get("type")), "Any"), rule.get("default")
        if optional and default is None and kind != "Any":
            kind += " | None"
        parameters.append(f"{name}: {kind} = {default!r}" if optional else f"{name}: {kind}")
    return f"{tool.name}({', '.join(parameters)})"


def is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)
