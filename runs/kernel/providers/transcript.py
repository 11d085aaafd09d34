"""A conversation as a server wants it. Each step sends all of it again, but only what is new is encoded."""

from collections.abc import Callable, Sequence

from runs.kernel.messages import Message
from runs.kernel.text import Json, encode

_MOST_CONVERSATIONS = 16  # Of one run's agents at once.
_LEAST_MESSAGES = 16  # A shorter one is encoded again more cheaply than it is kept.


class Transcripts:
    def __init__(self, spell: Callable[[Sequence[Message]], list[Json]]) -> None:
        self._spell = spell
        self._known: dict[int, tuple[list[Message], bytes]] = {}  # By the identity of the first message.

    def encode(self, messages: Sequence[Message]) -> bytes:
        """The members of a JSON array, without its brackets."""
        if len(messages) <= _LEAST_MESSAGES:
            return self._extend(b"", messages)
        messages = list(messages)
        settled, encoded = self._known.pop(id(messages[0]), ([], b""))
        if messages[: len(settled)] != settled:
            settled, encoded = [], b""
        seam = next((at for at in range(len(messages) - 1, len(settled), -1) if _is_seam(messages, at)), len(settled))
        encoded = self._extend(encoded, messages[len(settled) : seam])
        if seam:
            self._known[id(messages[0])] = messages[:seam], encoded
            if len(self._known) > _MOST_CONVERSATIONS:
                del self._known[next(iter(self._known))]
        return self._extend(encoded, messages[seam:])

    def _extend(self, encoded: bytes, messages: Sequence[Message]) -> bytes:
        return b",".join(filter(None, [encoded, encode(self._spell(messages))[1:-1]])) if messages else encoded


def _is_seam(messages: Sequence[Message], at: int) -> bool:
    """Protocols join neighbours from one speaker, but none joins a tool's result to the calls that follow it."""
    return messages[at - 1].role == "tool" and bool(messages[at].calls)
