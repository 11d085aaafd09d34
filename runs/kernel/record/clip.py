"""Fits a payload into a number of bytes, keeping its shape and its small fields whole."""

from itertools import islice
from typing import Any

from runs.kernel.text import Json, cut, encode

_MARK_BYTES = 64
_LEAST_MEMBER_BYTES = 48
_DEEPEST = 8


def clip(payload: Json, size: int, limit: int) -> Json:
    """`payload`, which encodes to `size` bytes, shortened to `limit` and marked."""
    return {**_shrink(payload, limit - _MARK_BYTES, 0), "clipped": True, "original_bytes": size}


def _shrink(value: Any, room: int, depth: int) -> Any:
    if len(encode(value)) <= room:
        return value
    if isinstance(value, str):
        return _shrink_text(value, room)
    if depth > _DEEPEST or not isinstance(value, dict | list | tuple):
        return "…"
    members = value.items() if isinstance(value, dict) else (("", item) for item in value)
    kept = [(cut(str(key), 32), item) for key, item in islice(members, room // (2 * _LEAST_MEMBER_BYTES))]
    room -= 2 + sum(len(encode(key)) + 2 for key, _ in kept)
    if room < 8 * len(kept):
        return type(value)()
    shrunk = _share([item for _, item in kept], room, depth + 1)
    return dict(zip((key for key, _ in kept), shrunk, strict=True)) if isinstance(value, dict) else shrunk


def _share(items: list[Any], room: int, depth: int) -> list[Any]:
    """Small items stay whole, and the large ones split what is left."""
    smallest_first = sorted(range(len(items)), key=lambda index: len(encode(items[index])))
    for done, index in enumerate(smallest_first):
        items[index] = _shrink(items[index], room // (len(items) - done), depth)
        room -= len(encode(items[index]))
    return items


def _shrink_text(text: str, room: int) -> str:
    keep = room
    while keep and (size := len(encode(cut(text, keep) + "…"))) > room:
        keep = min(keep - 1, keep * room // size)  # Escapes make JSON longer than the text.
    return cut(text, keep) + "…"
