"""One model call by a workflow, for text or for a value that fits a JSON Schema."""

from typing import Any

from pydantic_core import from_json

from runs.kernel.documents.json_schema import check_value
from runs.kernel.documents.parsing import Fault
from runs.kernel.gate.gate import Gate
from runs.kernel.gate.model_call import ModelCall
from runs.kernel.messages import Message, Reply
from runs.kernel.providers.base import ModelError
from runs.kernel.record.transcript import Branch
from runs.kernel.text import Json, encode

INSTRUCTION = "Reply with one JSON value and nothing else. It must be valid against this JSON Schema:"
_FENCE = "```"


async def ask(gate: Gate, branch: Branch, prompt: str, alias: str | None, schema: Json | None) -> Any:
    alias = alias or gate.run.terms.agent.model
    if schema is None:
        return (await ModelCall(gate, branch, alias, [Message("user", prompt)], streams=False).send()).text
    values = []
    messages = [Message("system", f"{INSTRUCTION}\n{encode(schema).decode()}"), Message("user", prompt)]
    await ModelCall(
        gate, branch, alias, messages, streams=False, validate=lambda reply: values.append(_valid_value(reply, schema))
    ).send()
    return values[-1]


def _valid_value(reply: Reply, schema: Json) -> Any:
    try:
        return check_value(schema, _json_in(reply.text))
    except Fault as fault:
        hint = "Simplify the schema, or use a stronger model."
        if reply.cut:
            hint = "The reply was cut off at the output cap. Raise limits.llm_request_output_tokens in the manifest."
        raise ModelError("model/invalid_output", f"The model's reply does not fit the schema: {fault}", hint) from None


def _json_in(text: str) -> Any:
    """The whole text as JSON, or else what its code fence holds."""
    fenced = text.partition(_FENCE)[2].rpartition(_FENCE)[0]
    for candidate in text, fenced.removeprefix("json").removeprefix("JSON"):
        try:
            return from_json(candidate, allow_inf_nan=False)
        except ValueError:
            continue
    raise Fault([], f"it is not JSON: {text!r:.200}")
