"""A conversation, a request and a reply, in no provider's dialect."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from runs.kernel.text import Json, byte_size, encode

_MESSAGE_BYTES, _CALL_BYTES = 96, 36  # What a protocol wraps each in.


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # JSON text as the model wrote it, which may not parse.
    opaque: Json | None = None  # A provider's own fields, returned to it unchanged.


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    text: str
    calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None  # With `tool`: the call that this answers, and that call's tool.
    tool: str | None = None
    opaque: Json | None = None

    @cached_property
    def weight(self) -> int:
        """About the bytes that it adds to a request. As JSON, since some templates put it into the prompt that way."""
        calls = [(call.id, call.name, call.arguments, call.opaque) for call in self.calls]
        content = encode((self.text, calls, self.call_id, self.tool, self.opaque))
        return len(content) + _MESSAGE_BYTES + _CALL_BYTES * len(calls)

    @classmethod
    def from_json(cls, stored: Json) -> Message:
        fields: Json = stored | {"calls": tuple(ToolCall(**call) for call in stored["calls"])}
        return cls(**fields)


@dataclass(frozen=True, eq=False)
class ToolSchema:
    name: str
    description: str
    parameters: Json


class Request(NamedTuple):
    messages: Sequence[Message]
    max_tokens: int
    tools: Sequence[ToolSchema] = ()
    force: str | None = None  # The tool that the reply should call. Only a hint: many servers ignore it.
    cache_key: str | None = None  # The same for all the requests of one conversation.
    cache_points: Sequence[int] = ()  # At most three indexes of messages that end a prefix worth caching, rising.
    answer_schema: Json | None = None  # What the reply's text should fit. Only a hint, too.


class Usage(NamedTuple):
    """Counts that a server reported and that make sense: none negative, and no part above its whole."""

    prompt: int  # All input, cached or not.
    completion: int  # All output, reasoning included.
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0
    microusd: int | None = None  # What the provider itself says that the call cost.


@dataclass(slots=True)
class Reply:
    text: str
    calls: tuple[ToolCall, ...] = ()
    usage: Usage | None = None
    cut: bool = False  # It ended at the output cap.
    opaque: Json | None = None

    @property
    def size(self) -> int:
        """Bytes of content."""
        size = byte_size(self.text) + _opaque_size(self.opaque)
        for call in self.calls:
            size += _CALL_BYTES + byte_size(call.id + call.name + call.arguments) + _opaque_size(call.opaque)
        return size

    def message(self) -> Message:
        return Message("assistant", self.text, self.calls, opaque=self.opaque)


def _opaque_size(opaque: Json | None) -> int:
    return len(encode(opaque)) if opaque else 0
