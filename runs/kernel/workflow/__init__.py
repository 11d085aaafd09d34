"""A bundle's own workflow, run in the sandbox."""

import json
from contextlib import closing
from dataclasses import replace
from typing import Any

from runs.kernel.documents.bundle import OUTPUT_SCHEMA_FILE
from runs.kernel.documents.json_schema import check_value
from runs.kernel.documents.parsing import Fault
from runs.kernel.errors import Stop
from runs.kernel.gate.gate import Gate
from runs.kernel.interpreter.errors import Exhausted, ProgramError
from runs.kernel.interpreter.execution import Interpreter, Printed, open_session
from runs.kernel.interpreter.source_map import Source
from runs.kernel.interpreter.values import copy_out
from runs.kernel.interpreter.workers import WORKFLOWS
from runs.kernel.missions.bounds import SandboxLimits
from runs.kernel.record.transcript import Branch
from runs.kernel.text import Json, byte_size, clean, encode
from runs.kernel.toolbox import Toolbox
from runs.kernel.workflow.capabilities import Capabilities
from runs.kernel.workflow.parallel import PRELUDE

PRINTED_SHOWN = 1000  # Characters, in the hint of a failed run.
_RESULT = "terminal_result_bytes"


async def run_workflow(gate: Gate, branch: Branch) -> Any:
    """The workflow's result, as plain JSON values, or `Stop`."""
    bundle = gate.run.terms.agent.bundle
    workflow = bundle.manifest.workflow
    assert workflow is not None
    gate.check("entry_source_bytes", byte_size(bundle.entry_source))
    limits = SandboxLimits(gate, "workflow")
    printed, capabilities = limits.printed(), Capabilities(gate, branch, await Toolbox.open(gate, workflow.tools))
    try:
        with closing(capabilities.parallel):
            async with open_session(WORKFLOWS, limits.bounds, capabilities.answer, printed) as session:
                await session.begin(capabilities.names, {}, PRELUDE)
                if not capabilities.replay.is_over:
                    session.when_idle(capabilities.replay.finish)
                value = await _run(gate, session, Source(workflow.entry, bundle.entry_source))
                capabilities.replay.finish()
        result, size = await copy_out(value, gate.limit(_RESULT), as_json=True)
    except Exhausted as exhausted:
        raise limits.breach(exhausted.resource) from None
    except ProgramError as error:
        raise _failure(clean(str(error)), capabilities, printed) from None
    finally:
        limits.note(printed)
    gate.check(_RESULT, size)
    return _fitting(result, gate.run.terms.agent.output_schema)


def _fitting(result: Any, schema: Json | None) -> Any:
    try:
        return result if schema is None else check_value(schema, result)
    except Fault as fault:
        message = f"The workflow's result does not fit {OUTPUT_SCHEMA_FILE}: {fault}"
        raise Stop("error", "workflow/invalid_output", message) from None


async def _run(gate: Gate, session: Interpreter, source: Source) -> Any:
    spec = gate.run.spec
    message = {"text": spec.text} if spec.input is None else spec.input
    await session.run(source)
    # Through JSON, which mends the unpaired surrogates that the sandbox cannot hold.
    return await session.run(Source(None, "await run(_planter_input)"), {"_planter_input": json.loads(encode(message))})


def _failure(message: str, capabilities: Capabilities, printed: Printed) -> Stop:
    """A failed call that the workflow did not catch keeps its own code and hint."""
    if cause := capabilities.cause_of(message):
        return replace(cause, stopped="error", message=message, limit=None, reason=None, by=None)
    hint = f"The workflow last printed:\n{clean(printed.text[-PRINTED_SHOWN:])}" if printed.size else None
    return Stop("error", "workflow/failed", message, hint)
