"""Untrusted programs, and the state that each mission keeps for them."""

from runs.kernel.gate.core import Gate
from runs.kernel.terms import AgentSpec
from runs.kernel.toolbox import Toolbox
from runs.kernel.tools.base import Tool


def run_python_tool(gate: Gate, agent: AgentSpec, toolbox: Toolbox) -> Tool:
    raise NotImplementedError
