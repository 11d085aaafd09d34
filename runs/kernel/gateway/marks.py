"""How a request is known to follow a reply.

Each reply leaves a mark under a few keys, and a later request of the same API key that holds the reply yields the same
keys. They are made of what clients hand back unchanged: no system prompt, caching mark or spacing is part of one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from runs.kernel.gateway.asked import Asked
from runs.kernel.messages import Message
from runs.kernel.providers.filters import CLOSE
from runs.kernel.record.transcript import fingerprint
from runs.kernel.text import Json

_RANDOM_ID_CHARACTERS = 12  # A shorter id may be a counter, which every conversation repeats.


class OpenCall(NamedTuple):
    id: str
    number: int
    tool: str
    asked: str  # A fingerprint of the tool and its arguments.


class Counted(NamedTuple):
    """A request whose prompt the server has counted."""

    items: int
    images: int
    written: str  # A fingerprint of all that it held.
    tokens: int


@dataclass
class Mark:
    run_id: str
    session_id: str
    branch: str
    position: int  # That of the entry after the reply.
    prompt: str  # A fingerprint of the system prompt and the tools.
    calls: list[OpenCall]
    tokens: int  # The most that the conversation counts for, up to and with the reply.
    reasoning: int  # The part of those that a request's bytes may not hold.
    counted: Counted | None

    @classmethod
    def from_json(cls, stored: Json) -> Mark:
        counted = stored["counted"] and Counted(*stored["counted"])
        fields: Json = stored | {"calls": [OpenCall(*call) for call in stored["calls"]], "counted": counted}
        return cls(**fields)


class Keys(NamedTuple):
    conversation: str | None  # Of all that was said. Twins share it, and each takes a mark of its own.
    calls: str | None  # Of the calls' ids alone, for a client that trims its history.
    response: str | None  # Of the provider's id for the reply.


def keys_of_reply(owner: str, asked: Asked, reply: Message, response_id: str | None) -> Keys:
    return _keys(owner, asked.messages, reply, response_id)


def keys_followed_by(owner: str, asked: Asked) -> Keys:
    if asked.previous_id or asked.last_reply < 0:
        return Keys(None, None, _response_key(owner, asked.previous_id))
    return _keys(owner, asked.messages[: asked.last_reply], asked.messages[asked.last_reply], None)


def gist_of(messages: Sequence[Message]) -> str:
    return fingerprint([_gist(message) for message in messages])


def _keys(owner: str, before: Sequence[Message], reply: Message, response_id: str | None) -> Keys:
    has_random_id = any(len(call.id) >= _RANDOM_ID_CHARACTERS for call in reply.calls)
    return Keys(
        fingerprint([owner, gist_of([*before, reply])]),
        fingerprint([owner, "calls", _gist(reply)]) if has_random_id else None,
        _response_key(owner, response_id),
    )


def _response_key(owner: str, response_id: str | None) -> str | None:
    return fingerprint([owner, "response", response_id]) if response_id else None


def _gist(message: Message) -> object:
    if message.calls:
        return sorted(call.id for call in message.calls)
    if message.role == "assistant":
        return "".join(message.text.rpartition(CLOSE)[2].split())
    return message.role, message.call_id, message.text
