"""Exactly what a model was sent at one step, in pieces of a size that a page can take."""

import json
from dataclasses import dataclass

from runs.access import not_found
from runs.kernel.messages import Message
from runs.models import Run
from runs.record import conversation_at

MESSAGES_AT_ONCE = 30
FIRST_CHARACTERS = 1500
MORE_CHARACTERS = 100_000


@dataclass(frozen=True)
class Piece:
    number: int  # Of its message, from 1. The tools are number 0.
    title: str
    text: str
    end: int
    left: int  # Characters.


@dataclass(frozen=True)
class Page:
    pieces: list[Piece]
    earlier: int  # Messages above these.


class SentRequest:
    def __init__(self, run: Run, branch: str, position: int) -> None:
        conversation = conversation_at(run, branch, position)
        self.messages = conversation.messages()
        self.tools = conversation.prompt.data["tools"] if conversation.prompt else []

    @property
    def tools_piece(self) -> Piece:
        return self._piece(0, 0, FIRST_CHARACTERS)

    def page(self, before: int | None) -> Page:
        """The latest messages first, since they are what is new at this step."""
        last = len(self.messages) if before is None else min(before, len(self.messages))
        earlier = max(0, last - MESSAGES_AT_ONCE)
        return Page([self._piece(number + 1, 0, FIRST_CHARACTERS) for number in range(earlier, last)], earlier)

    def more_of(self, number: int, start: int | None) -> Piece:
        if number > len(self.messages):
            raise not_found("message")
        return self._piece(number, start or 0, MORE_CHARACTERS)

    def _piece(self, number: int, start: int, characters: int) -> Piece:
        if number:
            message = self.messages[number - 1]
            title = f"result of {message.tool}" if message.tool else message.role
            text = _text_of(message)
        else:
            title = "tools"
            tools = [dict(zip(("name", "description", "parameters"), tool, strict=True)) for tool in self.tools]
            text = json.dumps(tools, indent=2, ensure_ascii=False)
        end = start + characters
        return Piece(number, title, text[start:end], end, max(0, len(text) - end))


def _text_of(message: Message) -> str:
    lines = [message.text, *(f"→ {call.name} {call.arguments}" for call in message.calls)]
    if message.opaque:
        lines.append(f"→ the provider's own fields, sent back as they came: {json.dumps(message.opaque)}")
    return "\n".join(filter(None, lines))
