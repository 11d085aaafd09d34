"""What the protocols share in reading a reply: text, reasoning, calls, usage, and the ways it can end."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from io import StringIO
from typing import Any

from runs.kernel.messages import Reply, Request, ToolCall, ToolSchema, Usage
from runs.kernel.providers import failures
from runs.kernel.providers.bad_calls import REJECTED, as_bad_call, leaked_call_at
from runs.kernel.providers.base import Body, ModelError
from runs.kernel.providers.calls import MOST_CALLS, Calls, TooManyCalls
from runs.kernel.providers.filters import KeyFilter, ThinkFilter
from runs.kernel.providers.framing import DONE, Framer
from runs.kernel.providers.seals import SEAL
from runs.kernel.providers.target import Target
from runs.kernel.text import Json, byte_size, clean, encode

MOST_TOKENS = 10**9  # In one call. A count above it is a server's bug.
# What reading JSON of the wrong shape raises. Catching these is cheaper than checking every field of every chunk.
WRONG_SHAPE = (ValueError, TypeError, AttributeError, LookupError, RecursionError)
_WHOLE = ("stop", "end_turn", "stop_sequence", "eos", "eos_token", "end", "complete", "completed")
_CALLING = ("tool_calls", "tool_call", "tool_use", "function_call")
_CUT = ("length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded")
_FILTERED = re.compile(r"content.?filter|refusal|safety|recitation|prohibited|blocklist|guardrail")
_BAD_CALL = re.compile(r"malformed.(function|tool)|unexpected.tool")
# Far past the cap: real text has about four bytes to a token.
_MOST_BYTES_A_TOKEN = 16
_SPARE_TOKENS = 128
_SPARE_EVENT_BYTES = 1_000_000
_DEEPEST_OPAQUE = 32


def are_counts(*counts: Any) -> bool:
    return all(type(count) is int and 0 <= count <= MOST_TOKENS for count in counts)


def sound_usage(*counts: Any) -> Usage | None:
    """`counts` are the fields of `Usage`. All zero is a placeholder, not a measure."""
    if not are_counts(*counts) or not any(counts):
        return None
    usage = Usage(*counts)
    parts_fit = usage.cache_read + usage.cache_write <= usage.prompt and usage.reasoning <= usage.completion
    return usage if parts_fit else None


def count_in(usage: Json, table: str, name: str) -> Any:
    details = usage.get(table)
    return details.get(name) or 0 if isinstance(details, dict) else 0


class RejectedCall(Exception):
    """The server would not pass on a call that the model made. The text is as much of the call as it tells."""


class Reader(ABC):
    """Reads one reply. A protocol supplies `take`.

    To watch bytes that only pass through, `feed` them and read `usage`: neither needs the request.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        self.calls = Calls()
        self.usage: Usage | None = None
        self.ending: str | None = None  # Why the model stopped, once the server has said.
        self.began = False  # An event of this protocol has come.
        self.done = False  # Nothing more will come.
        self.adapt: Callable[[Json], Json] | None = None  # For replies to a request that another program wrote.
        self._framer = Framer()
        self._thoughts = ThinkFilter()
        self._key = KeyFilter(target.secret)
        self._text = StringIO()
        self._fresh: list[str] = []
        self._kept = 0
        self._written = 0  # Bytes of text and reasoning.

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

    @property
    def place(self) -> int:
        """How many blocks of text and calls will go back before reasoning that comes now."""
        return len(self.calls) + (1 if self.has_spoken else 0)

    def is_far_past(self, cap: int, request_bytes: int) -> bool:
        most = _MOST_BYTES_A_TOKEN * (cap + _SPARE_TOKENS)
        if self._written + self.calls.written > most:
            return True
        # Parsing one huge event would hold up every other run. An event may echo the request, and escape its text.
        if self._framer.held > _SPARE_EVENT_BYTES + request_bytes + 4 * most:
            return True
        # Some servers count as they go. A reply that has ended is paid for, so its count alone does not spoil it.
        is_running = not (self.done or self.ending)
        return is_running and self.usage is not None and self.usage.completion > 2 * cap + _SPARE_TOKENS

    def say(self, text: str) -> None:
        self._fresh.append(text)

    def count_thought(self, text: str) -> None:
        self._written += byte_size(text)

    def keep_thought(self, text: str) -> str:
        self.count_thought(text)
        return self.keep(text)

    def keep[T](self, value: T) -> T:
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
            fresh = "".join(self._fresh)
        except TooManyCalls:
            raise failures.too_many_calls(MOST_CALLS) from None
        except WRONG_SHAPE:
            if self.began and not chunk:
                raise failures.broken(self.target, "its reply broke off") from None
            raise failures.malformed(self.target) from None
        self._fresh.clear()
        self._written += byte_size(fresh)
        piece = self._thoughts.feed(fresh) if fresh else ""
        self._text.write(self.keep(piece))
        return clean(self._key.feed(piece, last=self.done or not chunk))

    def _take(self, event: Any) -> None:
        if event is DONE:
            self.done = True
            return
        if isinstance(event, list):
            raise self.refusal(event)
        self.take_usage(event)
        if event.get("error") or event.get("object") == "error":
            raise self.refusal(event)
        self.take(self.adapt(event) if self.adapt else event)
        self.began = True

    def refusal(
        self, said: object, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> ModelError | RejectedCall:
        """What to raise for an error that the server sent."""
        if REJECTED.search(failures.complaint_in(said)):
            return RejectedCall(self.target.quote(failures.rejected_call_in(said)))
        has_output = self.has_spoken or bool(self._written or self._kept or self.calls)
        return failures.refused(self.target, status, said, headers, has_output=has_output)

    def take_rejected(self, rejected: RejectedCall, tools: Sequence[ToolSchema]) -> None:
        """The fault is the model's, so the model is told of it."""
        if not tools:
            raise failures.broken(self.target, "the model called a tool, though it was offered none")
        self.calls = Calls()
        self.calls.add(None, None, *as_bad_call("The server rejected this call", str(rejected), tools))
        self.ending = "tool_calls"

    def reply(self, body: Body) -> Reply:
        request = body.request
        cut = self._check_ending(request.tools) in _CUT
        text = clean(self._thoughts.finish(self._text.getvalue()))
        if request.tools and not self.calls and (start := leaked_call_at(text, request.tools)) is not None:
            self.calls.add(None, None, *as_bad_call("Written as text, not as a call", text[start:], request.tools))
            text = text[:start].rstrip()
        calls = self._finish_calls(request, cut=cut) if self.calls else ()
        if not (calls or text.strip()):
            raise failures.empty(self.target, cut=cut)
        opaque = self._signed(self.opaque())
        if opaque and body.seal:
            opaque[SEAL] = body.seal
        return Reply(text, calls, self.usage, cut, opaque)

    def as_seen(self) -> Reply:
        """A reply that only passed through. Its client judges it, so it needs nothing but an end."""
        self._check_ended()
        cut = str(self.ending).lower() in _CUT
        calls = [ToolCall(clean(call.id), clean(call.name), clean(call.arguments.getvalue())) for call in self.calls]
        return Reply(clean(self._thoughts.finish(self._text.getvalue())), tuple(calls), self.usage, cut)

    def _check_ended(self) -> None:
        if not (self.done or self.ending):
            raise failures.broken(self.target, "its reply broke off") if self.began else failures.malformed(self.target)

    def _check_ending(self, tools: Sequence[ToolSchema]) -> str:
        """The ending, if it is one that leaves a reply."""
        self._check_ended()
        ending = str(self.ending or "stop").lower()
        if ending in _WHOLE or ending in _CALLING or ending in _CUT:
            return ending
        if _BAD_CALL.search(ending):
            self.take_rejected(RejectedCall(self.target.quote(ending)), tools)
            return ending
        if _FILTERED.search(ending):
            raise failures.filtered(self.target)
        raise failures.broken(self.target, f"it gave {self.target.quote(ending)} as the reason")

    def _finish_calls(self, request: Request, *, cut: bool) -> tuple[ToolCall, ...]:
        offered = [tool.name for tool in request.tools]
        used_ids = {call.id for message in request.messages for call in message.calls}
        finished = self.calls.finish(offered, used_ids, cut=cut)
        return tuple(ToolCall(call.id, call.name, arguments, self._signed(call.opaque)) for call, arguments in finished)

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
