"""JSON and text as Planter stores them."""

import difflib
import hashlib
import json
from collections.abc import Iterable
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

Json = dict[str, Any]


def clean(text: str) -> str:
    """Replace NUL and unpaired surrogates, which JSON can carry but UTF-8 and PostgreSQL cannot."""
    if not text.isascii():
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace("\0", "\ufffd")


def encode(value: object) -> bytes:
    """Compact JSON in UTF-8."""
    try:
        return to_json(value, inf_nan_mode="null")
    except PydanticSerializationError:
        # An unpaired surrogate, deep in a value that a model or client sent.
        return clean(json.dumps(value, ensure_ascii=False, separators=(",", ":"))).encode()


def byte_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def cut(text: str, size: int) -> str:
    """The longest start of `text` that takes at most `size` bytes."""
    if text.isascii():
        return text[:size]
    return text[:size].encode(errors="replace")[:size].decode(errors="ignore")


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence's tail that offers the nearest known word, or nothing."""
    nearest = difflib.get_close_matches(word[:200], list(known), n=1)
    return f" (did you mean {nearest[0]}?)" if nearest else ""
