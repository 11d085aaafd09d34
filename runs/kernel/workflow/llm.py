"""One model call by a workflow, for text or for a value that fits a JSON Schema."""

from typing import Any

from runs.kernel.documents.output_schema import instruction_for, value_in
from runs.kernel.documents.parsing import Fault
from runs.kernel.gate.gate import Gate
from runs.kernel.gate.model_call import ModelCall
from runs.kernel.messages import Message, Reply
from runs.kernel.providers.base import ModelError
from runs.kernel.record.transcript import Branch
from runs.kernel.text import Json


async def ask(gate: Gate, branch: Branch, prompt: str, alias: str | None, schema: Json | None) -> Any:
    alias = alias or gate.run.terms.agent.model
    if schema is None:
        return (await ModelCall(gate, branch, alias, [Message("user", prompt)], streams=False).send()).text
    values = []
    messages = [Message("system", instruction_for(schema)), Message("user", prompt)]
    call = ModelCall(gate, branch, alias, messages, streams=False)
    call.answer_schema = schema
    call.validate = lambda reply: values.append(_valid_value(reply, schema))
    await call.send()
    return values[-1]


def _valid_value(reply: Reply, schema: Json) -> Any:
    try:
        return value_in(reply.text, schema)
    except Fault as fault:
        hint = "Simplify the schema, or use a stronger model."
        if reply.cut:
            hint = "The reply was cut off at the output cap. Raise limits.llm_request_output_tokens in the manifest."
        raise ModelError("model/invalid_output", f"The model's reply does not fit the schema: {fault}", hint) from None
