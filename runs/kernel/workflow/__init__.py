"""A bundle's own workflow, run in the sandbox."""

from typing import Any

from runs.kernel.gate.core import Gate


async def run_workflow(gate: Gate) -> Any:
    """The workflow's result, as plain JSON values, or `Stop`."""
    raise NotImplementedError
