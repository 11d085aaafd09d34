"""Claude's thinking is valid only after the very prompt that it followed: model, tools, system prompt and messages.

A digest of that prompt, its seal, is kept beside the thinking. Thinking whose seal no longer fits is not sent.
"""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256

from runs.kernel.messages import Message, ToolSchema
from runs.kernel.text import encode

SEAL = "seal"  # Its key among a message's opaque fields.


def opening_seal(model: str, tools: Sequence[ToolSchema], messages: Sequence[Message]) -> str:
    offered = [(tool.name, tool.description, tool.parameters) for tool in tools]
    system = [message.text for message in messages if message.role == "system"]
    return _extend(model, [offered, system])


def without_stale_thinking(messages: Sequence[Message], seal: str) -> tuple[list[Message], str]:
    """The messages to send after a prompt with this seal, and the seal that they lead to."""
    fit = []
    for message in messages:
        if message.opaque and message.opaque.get(SEAL) != seal:
            message = replace(message, opaque=None)
        fit.append(message)
        calls = [(call.id, call.name, call.arguments) for call in message.calls]
        seal = _extend(seal, [message.role, message.text, calls, message.call_id, bool(message.opaque)])
    return fit, seal


def _extend(seal: str, addition: object) -> str:
    return sha256(encode([seal, addition])).hexdigest()[:32]
