"""Values that leave the sandbox. Shared references make a tiny value huge, so each is copied with an early stop."""

import asyncio
import datetime
import sys
from decimal import Decimal
from typing import Any, NamedTuple

from runs.kernel.interpreter.errors import ProgramError
from runs.kernel.text import byte_size, clean, encode

DEEPEST = 64
INLINE_BYTES = 8000  # A larger value is copied on a thread.
_LONGEST_INT_BITS = 3 * sys.int_info.default_max_str_digits
_DATES = datetime.date | datetime.time


class Copy(NamedTuple):
    value: Any
    size: int  # About its length as JSON. If this is more than the room that it was given, there is no value.


class _Full(Exception):
    pass


async def copy_out(value: object, room: int, *, as_json: bool = False) -> Copy:
    """The value as data that refers to no sandbox. With `as_json`, as JSON's types alone, and of an exact size."""
    copy = _Copier(min(room, INLINE_BYTES), as_json).copy(value)
    if INLINE_BYTES < copy.size <= room:
        copy = await asyncio.to_thread(_Copier(room, as_json).copy, value)
    return copy


class _Copier:
    def __init__(self, room: int, as_json: bool) -> None:
        self._room, self._as_json = room, as_json
        self._size = 0
        self._too_deep = False

    def copy(self, value: object) -> Copy:
        try:
            copied = self._any(value, DEEPEST)
        except _Full:
            return Copy(None, self._size)
        if self._too_deep:  # Told last, so that a value that is also too large is stopped by its limit.
            raise ProgramError(f"ValueError: a value that leaves the sandbox may be nested at most {DEEPEST} deep")
        if self._as_json:
            self._size = len(encode(copied))
        return Copy(copied, self._size) if self._size <= self._room else Copy(None, self._size)

    def _take(self, size: int) -> None:
        self._size += size
        if self._size > self._room:
            raise _Full

    def _any(self, value: Any, depth: int) -> Any:
        value = getattr(value, "attributes", value) if type(value).__name__ == "MontyClassProxy" else value
        if not isinstance(value, dict | list | tuple | set | frozenset):
            return self._scalar(value)
        self._take(1 + max(1, len(value)))
        if not depth:
            self._too_deep = True
            return None
        if isinstance(value, dict):
            return {self._key(key, depth - 1): self._any(item, depth - 1) for key, item in value.items()}
        if self._as_json or isinstance(value, list):
            return [self._any(item, depth - 1) for item in value]
        if isinstance(value, tuple):
            return tuple(self._any(item, depth - 1) for item in value)
        return type(value)(self._key(item, depth - 1) for item in value)

    def _key(self, key: object, depth: int) -> Any:
        copied = self._any(key, depth)
        if self._as_json:
            return copied if isinstance(copied, str) else encode(copied).decode()
        try:
            hash(copied)
        except TypeError:  # An instance, which has become a dict.
            return repr(copied)
        return copied

    def _scalar(self, value: object) -> Any:
        if isinstance(value, str):
            self._take(byte_size(value) + 2)
            return clean(value) if self._as_json else value
        if isinstance(value, int) and value.bit_length() > _LONGEST_INT_BITS:
            self._take(value.bit_length() // 4)
            raise ProgramError("ValueError: an integer is too long to leave the sandbox")
        if value is None or isinstance(value, int | float):
            self._take(len(repr(value)))
            return value
        if isinstance(value, bytes) and not self._as_json:
            self._take(len(value) + 2)
            return value
        text = self._scalar(_as_text(value))
        return value if isinstance(value, _DATES | datetime.timedelta | Decimal) and not self._as_json else text


def _as_text(value: object) -> str:
    if isinstance(value, _DATES):
        return value.isoformat()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return f"{type(value).__name__}: {value}" if isinstance(value, BaseException) else str(value)
