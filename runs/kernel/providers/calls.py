"""Tool calls, put together from the pieces that a stream brings."""

import re
import secrets
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from io import StringIO

from pydantic_core import from_json

from runs.kernel.text import Json, byte_size, clean, digest, encode

MOST_CALLS = 128  # In one reply.
_LONGEST_ID = 40  # That OpenAI's chat completions take.
_PLAIN = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_CALL_BYTES = 256  # What a call holds besides its text, so that endless empty calls meet the memory limit too.


def as_object(arguments: str) -> Json | None:
    try:
        value = from_json(arguments, allow_inf_nan=False)
    except ValueError, TypeError:
        return None
    return value if isinstance(value, dict) else None


def sendable_arguments(arguments: str) -> str:
    """Servers parse old arguments for their templates, and would refuse the conversation for ever."""
    return arguments if as_object(arguments) else "{}"


def plain_id(call_id: str) -> str:
    """An id that another provider made may be too long for this one, or hold characters that it refuses."""
    return call_id if len(call_id) <= _LONGEST_ID and _PLAIN.fullmatch(call_id) else digest(call_id)[:24]


def plain_tool_name(name: str) -> str:
    """Some servers refuse a conversation in which the model ever called a tool by an ill-formed name."""
    return name if _PLAIN.fullmatch(name) else re.sub(r"[^a-zA-Z0-9_-]", "_", name[:64]) or "unnamed"


def _meant_name(name: str, offered: Collection[str]) -> str:
    """Without what a chat template's own syntax has left on it, if that makes it a tool's name."""
    bare = name.partition("<|")[0].strip().removeprefix("functions.").removeprefix("default_api.")
    return bare if bare in offered else name or "unnamed"


class TooManyCalls(Exception):
    pass


@dataclass(slots=True)
class PartialCall:
    index: object
    id: str = ""
    name: str = ""
    arguments: StringIO = field(default_factory=StringIO)
    may_be_whole: bool = False
    opaque: Json | None = None

    def is_followed_by(self, index: object, name: str, piece: str) -> bool:
        """Whether a piece that found this call, and names a tool, is really the start of the next one."""
        if not self.name:
            return False
        if name != self.name or (index != self.index and None not in (index, self.index)):
            return True
        return self.may_be_whole and piece.startswith("{") and as_object(self.arguments.getvalue()) is not None


class Calls:
    def __init__(self) -> None:
        self.held = 0
        self.written = 0  # Bytes of arguments.
        self._calls: list[PartialCall] = []
        self._by_id: dict[str, PartialCall] = {}
        self._by_index: dict[object, PartialCall] = {}

    def __len__(self) -> int:
        return len(self._calls)

    def __iter__(self) -> Iterator[PartialCall]:
        return iter(self._calls)

    def add(self, id: object, index: object, name: object, arguments: object) -> PartialCall:
        """Nothing blank overwrites. Arguments are a piece of JSON text, or the value itself."""
        id = str(id or "")
        name = str(name or "")
        piece = arguments if isinstance(arguments, str) else encode(arguments).decode() if arguments else ""
        call = self._find(id, index, name)
        if call is None or (name and call.is_followed_by(index, name, piece)):
            if len(self._calls) == MOST_CALLS:
                raise TooManyCalls
            call = PartialCall(index)
            self._calls.append(call)
            self.held += _CALL_BYTES
        if id and not call.id:
            call.id = id
            self._by_id[id] = call
            self.held += len(id)
        if name and not call.name:
            call.name = name
            self.held += len(name)
        if call.index == index:
            self._by_index[index] = call
        if piece:
            call.arguments.write(piece)
            call.may_be_whole = piece.rstrip().endswith("}")
            size = byte_size(piece)
            self.held += size
            self.written += size
        return call

    def _find(self, id: str, index: object, name: str) -> PartialCall | None:
        """By id, then by index, then the latest. A new id opens a call, unless it comes with no name."""
        latest = self._calls[-1] if self._calls else None
        by_index = latest if index is None else self._by_index.get(index)
        if by_index and by_index.id == id:
            return by_index
        if id in self._by_id:
            return self._by_id[id]
        return None if id and name and by_index and by_index.id else by_index

    def finish(self, offered: Collection[str], used_ids: set[str], *, cut: bool) -> list[tuple[PartialCall, str]]:
        """Each call and its arguments, with an id that neither the conversation nor another call has."""
        finished = []
        taken = used_ids | {""}
        for call in self._calls:
            arguments = clean(call.arguments.getvalue())
            if not (call.name or arguments):
                continue
            if not arguments.strip():
                # Blank means no arguments, unless the cap came first: then they must not parse.
                arguments = "{" if cut and call is self._calls[-1] else "{}"
            call.id = clean(call.id)
            call.name = _meant_name(clean(call.name), offered)
            if call.id in taken:
                call.id = secrets.token_hex(5)[:9]  # Mistral's templates insist on nine letters and digits.
            taken.add(call.id)
            finished.append((call, arguments))
        return finished
