"""Whether two variants differ by more than chance.

If the variant made no difference, each task's passes would be dealt at random between the two variants' runs of it.
This is the exact chance of a split at least as uneven as the one seen. With one run of each task it is the sign test,
and with one task it is Fisher's exact test.
"""

from collections.abc import Iterable
from math import comb
from typing import NamedTuple

LEVEL = 0.05
_NEGLIGIBLE = 1e-15


class Tally(NamedTuple):
    passed: int
    runs: int


def p_value(tasks: Iterable[tuple[Tally, Tally]]) -> float:
    """Two-sided. Each task gives the baseline's tally and the other variant's."""
    chances = {0: 1.0}  # Of each total of the other variant's passes.
    seen = 0
    for baseline, other in tasks:
        chances = _added(chances, _deals(baseline, other))
        seen += other.passed
    lower = sum(chance for total, chance in chances.items() if total <= seen)
    upper = sum(chance for total, chance in chances.items() if total >= seen)
    return min(1.0, 2 * min(lower, upper))


def _deals(baseline: Tally, other: Tally) -> dict[int, float]:
    """The chance of each number of one task's passes falling to the other variant."""
    passes = baseline.passed + other.passed
    ways = comb(baseline.runs + other.runs, passes)
    possible = range(max(0, passes - baseline.runs), min(passes, other.runs) + 1)
    return {count: comb(other.runs, count) * comb(baseline.runs, passes - count) / ways for count in possible}


def _added(first: dict[int, float], second: dict[int, float]) -> dict[int, float]:
    sums: dict[int, float] = {}
    for count, chance in second.items():
        for total, so_far in first.items():
            sums[total + count] = sums.get(total + count, 0) + so_far * chance
    return {total: chance for total, chance in sums.items() if chance > _NEGLIGIBLE}
