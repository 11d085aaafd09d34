"""What the three protocols share in reading a reply: text, reasoning, calls, usage, and the ways it can end."""

from abc import ABC, abstractmethod
from io import StringIO
from typing import Any, TypeVar

from runs.kernel.messages import Reply, ToolCall, Usage
from runs.kernel.providers import failures
from runs.kernel.providers.base import Body
from runs.kernel.providers.calls import Calls
from runs.kernel.providers.filters import KeyFilter, ThinkFilter
from runs.kernel.providers.framing import DONE, Framer
from runs.kernel.providers.seals import SEAL
from runs.kernel.providers.target import Target
from runs.kernel.text import Json, byte_size, clean, encode

MOST_TOKENS = 10**9  # In one call. A count above it is a server's bug.
# What reading JSON of the wrong shape raises. Catching these is cheaper than checking every field of every chunk.
WRONG_SHAPE = (ValueError, TypeError, AttributeError, LookupError, RecursionError)
_CUT = ("length", "max_tokens", "model_context_window_exceeded")
_FILTERED = ("content_filter", "refusal")
_FAILED = ("error", "abort", "insufficient_system_resource")
_DEEPEST_OPAQUE = 32

T = TypeVar("T")


def are_counts(*counts: Any) -> bool:
    return all(type(count) is int and 0 <= count <= MOST_TOKENS for count in counts)


def sound_usage(*counts: Any) -> Usage | None:
    """`counts` are the fields of `Usage`. All zero is a placeholder, not a measure."""
    if not are_counts(*counts) or not any(counts):
        return None
    usage = Usage(*counts)
    return (
        usage if usage.cache_read + usage.cache_write <= usage.prompt and usage.reasoning <= usage.completion else None
    )


class Reader(ABC):
    """Reads one reply. A protocol supplies `take`."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.calls = Calls()
        self.usage: Usage | None = None
        self.ending: str | None = None  # Why the model stopped, once the server has said.
        self.done = False  # Nothing more will come.
        self._framer, self._thoughts, self._key = Framer(), ThinkFilter(), KeyFilter(target.secret)
        self._text, self._fresh = StringIO(), list[str]()
        self._kept = 0
        self._began = False

    @abstractmethod
    def take(self, event: Json) -> None:
        """Read one streamed event, or a whole reply."""

    @abstractmethod
    def take_usage(self, event: Json) -> None:
        """Read the usage, if any, from an event that may be an error."""

    @abstractmethod
    def opaque(self) -> Json:
        """What the server wants back with this reply."""

    @property
    def held(self) -> int:
        return self._kept + self.calls.held + self._framer.held

    @property
    def has_spoken(self) -> bool:
        return bool(self._text.tell()) or any(self._fresh)

    def say(self, text: str) -> None:
        self._fresh.append(text)

    def keep(self, value: T) -> T:
        """Count something that is held until the reply ends."""
        self._kept += byte_size(value) if isinstance(value, str) else len(encode(value))
        return value

    def feed(self, chunk: bytes) -> str:
        """Read a chunk, or with an empty one the end. Returns what it adds to the draft."""
        try:
            for event in self._framer.feed(chunk):
                self._take(event)
                if self.done:
                    break
            piece = self._thoughts.feed("".join(self._fresh)) if self._fresh else ""
        except WRONG_SHAPE:
            if self._began and not chunk:
                raise failures.broken(self.target, "its reply broke off") from None
            raise failures.malformed(self.target) from None
        self._fresh.clear()
        self._text.write(self.keep(piece))
        return clean(self._key.feed(piece, last=self.done or not chunk))

    def _take(self, event: Any) -> None:
        if event is DONE:
            self.done = True
            return
        if isinstance(event, list):
            raise failures.refused(self.target, None, event)
        self.take_usage(event)
        if event.get("error") or event.get("object") == "error":
            raise failures.refused(self.target, None, event)
        self.take(event)
        self._began = True

    def reply(self, body: Body) -> Reply:
        if self.ending in _FILTERED:
            raise failures.filtered(self.target)
        if self.ending in _FAILED or not (self.done or self.ending):
            raise (
                failures.broken(self.target, "its reply broke off") if self._began else failures.malformed(self.target)
            )
        cut = self.ending in _CUT
        text = clean(self._thoughts.finish(self._text.getvalue()))
        calls = tuple(
            ToolCall(call.id, call.name, arguments, self._signed(call.opaque))
            for call, arguments in self.calls.finish(body, cut=cut)
        )
        if not (calls or text.strip()):
            raise failures.empty(self.target, cut=cut)
        opaque = self._signed(self.opaque())
        if opaque and body.seal:
            opaque[SEAL] = body.seal
        return Reply(text, calls, self.usage, cut, opaque)

    def _signed(self, fields: Json | None) -> Json | None:
        """Under the provider's name: a session can change model, and one server refuses another's fields."""
        return {self.target.model.provider: self._storable(fields, _DEEPEST_OPAQUE)} if fields else None

    def _storable(self, value: Any, depth: int) -> Any:
        if not depth:
            raise failures.malformed(self.target)
        if isinstance(value, dict):
            return {clean(key): self._storable(member, depth - 1) for key, member in value.items()}
        if isinstance(value, list):
            return [self._storable(member, depth - 1) for member in value]
        return clean(value) if isinstance(value, str) else value
