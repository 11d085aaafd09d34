"""Limits as people type and read them: 30 s, 4 MB, $0.05. A bare number is always the raw value."""

import re
from decimal import Decimal

from runs.kernel.limits.catalog import WORD_BYTES, Limit

MOST = 2**53 - 1  # The largest whole number that every JSON reader keeps exact.

_TIME = {"d": 86_400_000, "h": 3_600_000, "min": 60_000, "s": 1000, "ms": 1}
_SIZE = {"GB": 10**9, "MB": 10**6, "kB": 1000, "B": 1}
_SPELLINGS = {
    "ms": {"d": "day days", "h": "hr hour hours", "min": "m mins minute minutes", "s": "sec secs second seconds"},
    "bytes": {"B": "byte bytes"},
}
_BINARY = {"GiB": 2**30, "MiB": 2**20, "KiB": 2**10}
_COUNT = {"k": 1000, "m": 10**6}
_EXAMPLES = {"ms": "30 s", "bytes": "4 MB", "words": "40 MB", "count": "20k", "money": "$0.05"}
# Commas count only as thousands marks: "1,5" is one and a half to some, and is refused rather than guessed.
_AMOUNT = re.compile(r"(\$?)\s*((?:[1-9]\d{0,2}(?:[,_ ]\d{3})+|\d+)(?:\.\d+)?|\.\d+)\s*([A-Za-z]*)", re.ASCII)


def kind_of(limit: Limit) -> str:
    return "money" if limit.name.endswith("_microusd") else limit.unit


def spell(limit: Limit, value: int | None) -> str:
    """Exact, so that it can be typed back."""
    return "off" if value is None else spell_as(kind_of(limit), value)


def spell_range(limit: Limit) -> str:
    least, most = spell(limit, limit.minimum), spell(limit, limit.maximum)
    return f"{least} or more" if limit.maximum == MOST else f"{least} to {most}"


def raw_unit(limit: Limit) -> str:
    """What a bare number counts, where the limit's name leaves that open to doubt."""
    return {"money": "microUSD", "count": ""}.get(kind_of(limit), limit.unit)


def spell_as(kind: str, value: int) -> str:
    if kind == "money":
        return dollars(value)
    if kind == "count":
        return f"{value:,}"
    value *= WORD_BYTES if kind == "words" else 1
    units = _TIME if kind == "ms" else _BINARY if value % 1024 == 0 and value % 100 else _SIZE
    # The largest unit that it is a whole number of, or for seconds and sizes a number of tenths.
    for unit, size in units.items():
        if value >= size and (value if size % 60 == 0 else value * 10) % size == 0:
            return f"{Decimal(value) / size:,f} {unit}"
    return "0"


def dollars(microusd: int) -> str:
    whole, part = divmod(microusd, 1_000_000)
    return f"${whole:,}.{f'{part:06d}'.rstrip('0'):0<2}"


def parse_as(kind: str, text: str) -> int:
    """Raises `ValueError` with a message for the field."""
    match = _AMOUNT.fullmatch(" ".join(text.split())) if len(text) < 60 else None
    factor = match and _factors(kind).get(match[1] + match[3].lower())
    if not match or not factor:
        raise ValueError(f"Type a number with its unit, such as {_EXAMPLES[kind]}, or the raw whole number.")
    value = Decimal(re.sub("[,_ ]", "", match[2])) * factor
    if value != int(value) or ("." in match[2] and not match[1] + match[3]):
        raise ValueError(f"That is not a whole number of the raw unit. Type it like {_EXAMPLES[kind]}.")
    return int(value)


def _factors(kind: str) -> dict[str, Decimal]:
    factors: dict[str, int] = {"": 1}
    if kind == "money":
        factors |= {"$": 10**6, "usd": 10**6, "$usd": 10**6, "microusd": 1}
    elif kind == "count":
        factors |= _COUNT | {"tokens": 1}
    else:
        units, spellings = (_TIME, _SPELLINGS["ms"]) if kind == "ms" else (_SIZE | _BINARY, _SPELLINGS["bytes"])
        for unit, size in units.items():
            factors |= dict.fromkeys([unit.lower(), *spellings.get(unit, "").split()], size)
    if kind == "words":
        return {unit: Decimal(size) / WORD_BYTES for unit, size in factors.items()} | dict.fromkeys(
            ("", "words"), Decimal(1)
        )
    return {unit: Decimal(size) for unit, size in factors.items()}
