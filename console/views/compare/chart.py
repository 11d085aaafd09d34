"""Passes against cost: one point for each variant."""

from dataclasses import dataclass

from runs.comparing.results import Standing
from runs.timeline.formats import duration, money

_HEADROOM = 1.15
_LEAST_GAP = 7  # Between two points, in hundredths of the plot.


@dataclass(frozen=True)
class Point:
    standing: Standing
    x: float  # In hundredths of the plot, from its top left.
    y: float
    shift: int  # In pixels, to clear points that it would cover.
    words: str


@dataclass(frozen=True)
class Chart:
    points: list[Point]
    is_by_cost: bool  # Where nothing cost anything, time takes the place of cost.
    most: str


def chart_of(standings: list[Standing]) -> Chart | None:
    shown = [each for each in standings if each.totals.counted]
    if not shown:
        return None
    is_by_cost = any(each.totals.microusd_per_run for each in shown)
    amounts = [each.totals.microusd_per_run if is_by_cost else each.totals.median_ms for each in shown]
    spell = money if is_by_cost else duration
    most = round(max(amounts) * _HEADROOM) or 1
    points: list[Point] = []
    for standing, amount in zip(shown, amounts, strict=True):
        passed, runs = standing.totals.tally
        x, y = round(100 * amount / most, 1), round(100 - 100 * passed / runs, 1)
        covered = sum(abs(point.x - x) < _LEAST_GAP / 2 and abs(point.y - y) < _LEAST_GAP for point in points)
        words = f"{standing.variant.letter}: {passed:,} of {runs:,} passed, at {spell(amount)} a run"
        points.append(Point(standing, x, y, -15 * covered, words))
    return Chart(points, is_by_cost, spell(most))
