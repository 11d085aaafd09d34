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
    large, small, names = (
        (*divmod(seconds, 60), ("min", "s")) if seconds < 3600 else (*divmod(seconds // 60, 60), ("h", "min"))
    )
    return f"{large} {names[0]}" + (f" {small} {names[1]}" if small else "")


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
