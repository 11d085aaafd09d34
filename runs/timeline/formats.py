"""Numbers, rounded for reading."""

from runs.kernel.limits.units import dollars


def money(microusd: int | None) -> str:
    """A model with no price is never shown as free."""
    if microusd is None:
        return "unpriced"
    digits = -4 if microusd >= 1_000_000 else -2 if microusd >= 1000 else 0
    return dollars(round(microusd, digits))


def count(number: int | None) -> str:
    number = number or 0
    for size, mark in (10**9, "B"), (10**6, "M"), (1000, "k"):
        if number >= max(size, 10_000):
            return f"{number / size:.1f}".removesuffix(".0") + mark
    return f"{number:,}"


def duration(ms: float) -> str:
    seconds = round(ms / 1000)
    if ms < 1000:
        return f"{ms:.0f} ms" if ms >= 1 else "<1 ms"
    if seconds < 60:
        return f"{ms / 1000:.1f}".removesuffix(".0") + " s"
    if seconds < 3600:
        return _in_two_units(seconds, "min", "s")
    return _in_two_units(seconds // 60, "h", "min")


def _in_two_units(number: int, large_unit: str, small_unit: str) -> str:
    large, small = divmod(number, 60)
    return f"{large} {large_unit} {small} {small_unit}" if small else f"{large} {large_unit}"


def amount(number: int, unit: str) -> str:
    """Of a limit or budget on money or tokens."""
    return money(number) if unit == "microusd" else f"{number:,} tokens"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
