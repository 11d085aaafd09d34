"""A conversation as a server wants it. Each step sends all of it again, but only what has changed is encoded."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from runs.kernel.messages import Message
from runs.kernel.providers.seals import without_stale_thinking
from runs.kernel.text import Json, encode

_MOST_CONVERSATIONS = 16  # Of one run's agents at once.

Spell = Callable[[Sequence[Message], Collection[int]], list[Json]]


@dataclass(slots=True)
class _Part:
    """Messages whose encoding does not depend on their neighbours."""

    start: int
    end: int
    messages: Sequence[Message]
    seal: str | None  # Of all up to its end.
    encoded: bytes | None = None  # Without cache marks.


@dataclass(slots=True)
class _Conversation:
    opening_seal: str | None
    messages: list[Message] = field(default_factory=list)
    parts: list[_Part] = field(default_factory=list)

    def update(self, messages: list[Message]) -> None:
        unchanged = _shared_start(self.messages, messages)
        while self.parts and not (self.parts[-1].end <= unchanged and _is_seam(messages, self.parts[-1].end)):
            self.parts.pop()
        start = self.parts[-1].end if self.parts else 0
        seams = [at for at in range(start + 1, len(messages)) if _is_seam(messages, at)]
        for end in [*seams, len(messages)]:
            seal = self.parts[-1].seal if self.parts else self.opening_seal
            spoken = messages[start:end]
            if seal:
                spoken, seal = without_stale_thinking(spoken, seal)
            self.parts.append(_Part(start, end, spoken, seal))
            start = end
        self.messages = messages


class Encoder:
    def __init__(self, spell: Spell) -> None:
        self._spell = spell
        self._known: dict[int, _Conversation] = {}  # By the identity of the first message.

    def encode(
        self, messages: Sequence[Message], marks: Collection[int], opening_seal: str | None
    ) -> tuple[list[bytes], str | None]:
        """Runs of a JSON array's members; and, given a seal to start from, the seal of them all."""
        if not messages:
            return [], opening_seal
        parts = self._parts_of(messages, opening_seal)
        marked = {bisect_right(parts, mark, key=attrgetter("start")) - 1 for mark in marks}
        pieces = []
        for place, part in enumerate(parts):
            if place in marked:
                pieces.append(self._encode(part, {mark - part.start for mark in marks}))
                continue
            if part.encoded is None:
                part.encoded = self._encode(part, ())
            pieces.append(part.encoded)
        return list(filter(None, pieces)), parts[-1].seal

    def _parts_of(self, messages: Sequence[Message], opening_seal: str | None) -> list[_Part]:
        conversation = self._known.pop(id(messages[0]), None)
        if conversation is None or conversation.opening_seal != opening_seal:
            conversation = _Conversation(opening_seal)
        conversation.update(list(messages))
        self._known[id(messages[0])] = conversation
        if len(self._known) > _MOST_CONVERSATIONS:
            del self._known[next(iter(self._known))]
        return conversation.parts

    def _encode(self, part: _Part, marks: Collection[int]) -> bytes:
        return encode(self._spell(part.messages, marks))[1:-1]


def _shared_start(old: list[Message], new: list[Message]) -> int:
    if new[: len(old)] == old:
        return len(old)
    differences = (at for at, (before, now) in enumerate(zip(old, new, strict=False)) if before != now)
    return next(differences, len(new))


def _is_seam(messages: Sequence[Message], at: int) -> bool:
    """Protocols join neighbours from one speaker, but none joins the model's words to those that it answers."""
    if at == len(messages):
        return False
    message = messages[at]
    speaks = message.role == "assistant" and bool(message.calls or message.text.strip())
    return speaks and messages[at - 1].role in ("user", "tool")
