"""What a protocol supplies, and what the three share in writing a request."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from runs.kernel.documents.presets import Forcing
from runs.kernel.messages import Message, Request, ToolSchema
from runs.kernel.providers.reader import Reader
from runs.kernel.providers.target import Target
from runs.kernel.text import Json

BLANK = "(empty)"


@dataclass(frozen=True)
class Dialect:
    chat_path: str
    models_path: str
    headers: Callable[[str | None], dict[str, str]]
    body: Callable[[Target, Request], Json]  # All but its messages.
    messages: Callable[[Target, Sequence[Message]], list[Json]]
    reader: Callable[[Target], Reader]


def bearer(key: str | None) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}


def in_turns(messages: Sequence[Message]) -> list[Message]:
    """Strict servers refuse a blank message, and two in a row from one speaker."""
    turns: list[Message] = []
    for message in messages:
        if message.role != "tool" and not message.calls:
            if not message.text or message.text.isspace():
                if message.role != "user":
                    continue
                message = Message("user", BLANK)
            if turns and turns[-1].role == message.role and not turns[-1].calls:
                message = Message(message.role, f"{turns.pop().text}\n\n{message.text}")
        turns.append(message)
    return turns


def offer(target: Target, request: Request) -> tuple[Sequence[ToolSchema], Forcing]:
    """The tools to send, and how to ask for the forced one."""
    forced = [tool for tool in request.tools if tool.name == request.force] if request.force else ()
    forcing = target.manner.forcing if forced else Forcing.NONE
    return forced if forcing is Forcing.REQUIRED else request.tools, forcing


def as_functions(tools: Sequence[ToolSchema]) -> list[Json]:
    return [
        {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": t.parameters}}
        for t in tools
    ]


def own_fields(target: Target, opaque: Json | None) -> Json:
    """The opaque fields that this provider made."""
    fields: Json = opaque.get(target.model.provider, {}) if opaque else {}
    return fields
