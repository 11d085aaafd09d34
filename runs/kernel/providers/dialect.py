"""What a protocol supplies, and what they all share in writing a request."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from hashlib import sha256

from runs.kernel.documents.presets import Forcing
from runs.kernel.messages import Message, Request, ToolSchema
from runs.kernel.providers.reader import Reader
from runs.kernel.providers.schemas import parameters_of
from runs.kernel.providers.target import Target
from runs.kernel.text import Json

BLANK = "(empty)"
CACHE_MARK = {"cache_control": {"type": "ephemeral"}}
_MOST_CACHE_POINTS = 3  # Anthropic takes four marks, and one is for the tools and the system prompt.


@dataclass(frozen=True)
class Dialect:
    chat_path: str
    models_path: str
    headers: Callable[[Target], dict[str, str]]
    body: Callable[[Target, Request], Json]  # All but its messages.
    messages: Callable[[Target, Sequence[Message], Collection[int]], list[Json]]  # With cache marks at these places.
    reader: Callable[[Target], Reader]
    messages_field: bytes = b"messages"


def key_header(target: Target) -> dict[str, str]:
    if not target.key:
        return {}
    return {"api-key": target.key} if target.model.provider == "azure" else {"authorization": f"Bearer {target.key}"}


def not_blank(message: Message) -> Message | None:
    """Strict servers refuse a blank message."""
    if message.role == "tool" or message.calls or (message.text and not message.text.isspace()):
        return message
    return Message("user", BLANK) if message.role == "user" else None


def in_turns(messages: Sequence[Message]) -> list[Message]:
    """Strict servers refuse two messages in a row from one speaker."""
    turns: list[Message] = []
    for message in filter(None, map(not_blank, messages)):
        follows_itself = bool(turns) and turns[-1].role == message.role and not turns[-1].calls
        if follows_itself and message.role != "tool" and not message.calls:
            message = Message(message.role, f"{turns.pop().text}\n\n{message.text}")
        turns.append(message)
    return turns


def cache_marks(target: Target, request: Request) -> set[int]:
    """The places of the messages to mark: the system prompt's end, and the request's cache points."""
    # With a cache_control of their own in params, operators have taken the matter over.
    asks = target.model.follows_claude and target.quirks.marks_cache and "cache_control" not in target.extras
    if not (asks and request.cache_points):
        return set()
    marks = {point for point in request.cache_points[-_MOST_CACHE_POINTS:] if 0 <= point < len(request.messages)}
    return marks | {0} if request.messages[0].role == "system" else marks


def cache_key(target: Target, request: Request) -> Json:
    """The field that sends a conversation's requests to the machine that holds its cache."""
    field = target.quirks.cache_key_field
    if not (field and request.cache_key) or field in target.extras:
        return {}
    return {field: sha256(request.cache_key.encode()).hexdigest()[:32]}  # Short enough, and it names nothing of ours.


def offer(target: Target, request: Request) -> tuple[Sequence[ToolSchema], Forcing]:
    """The tools to send, and how to ask for the forced one."""
    forced = [tool for tool in request.tools if tool.name == request.force] if request.force else ()
    forcing = target.quirks.forcing if forced else Forcing.NONE
    return forced if forcing is Forcing.REQUIRED else request.tools, forcing


def as_functions(tools: Sequence[ToolSchema]) -> list[Json]:
    return [
        {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": parameters_of(t)}}
        for t in tools
    ]


def with_thoughts(blocks: list[Json], thoughts: Sequence[Json], places: Sequence[int]) -> list[Json]:
    """Each piece of reasoning goes back where it stood, so long as the message does not end with it."""
    last = len(blocks) - 1
    for thought, place in reversed(list(zip(thoughts, places, strict=False))):
        blocks.insert(min(place, last), thought)
    return blocks


def own_fields(target: Target, opaque: Json | None) -> Json:
    """The opaque fields that this provider made."""
    fields: Json = opaque.get(target.model.provider, {}) if opaque else {}
    return fields
