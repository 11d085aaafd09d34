"""Stacked bar charts, laid out for an SVG template. Every piece of a bar is a link, by default to its runs."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from urllib.parse import urlencode

from django.urls import reverse


@dataclass(frozen=True)
class Series:
    label: str
    colour: str
    filters: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Bucket:
    since: datetime
    until: datetime
    label: str


@dataclass(frozen=True)
class Piece:
    box: list[str]  # x, y, width and height.
    colour: str
    title: str
    url: str


@dataclass(frozen=True)
class Chart:
    title: str
    total: str
    top: str
    pieces: list[Piece]
    legend: list[tuple[Series, str, str]]  # With its total and its link.
    ticks: list[str]
    empty: str


def runs_url(series: Series, since: datetime, until: datetime) -> str:
    span = {"since": f"{since:%Y-%m-%dT%H:%M}", "until": f"{until:%Y-%m-%dT%H:%M}"}
    return f"{reverse('runs')}?{urlencode({**series.filters, **span})}"


def chart(
    title: str,
    buckets: Sequence[Bucket],
    values: Sequence[tuple[Series, Sequence[int]]],
    spell: Callable[[int], str],
    empty: str,
    link: Callable[[Series, datetime, datetime], str] = runs_url,
) -> Chart:
    """`values` holds, for each series, a number for each bucket."""
    values = [(series, numbers) for series, numbers in values if any(numbers)]
    heights = [sum(numbers[index] for _, numbers in values) for index in range(len(buckets))]
    top, slot = _round_up(max(heights)), 100 / len(buckets)
    pieces = []
    for index, bucket in enumerate(buckets):
        floor = 100.0
        for series, numbers in values:
            if number := numbers[index]:
                floor -= (height := max(1.0, 96 * number / top))
                box = [f"{part:.2f}%" for part in ((index + 0.14) * slot, floor, 0.72 * slot, height)]
                words = f"{bucket.label}: {series.label}, {spell(number)}"
                pieces.append(Piece(box, series.colour, words, link(series, bucket.since, bucket.until)))
    legend = [
        (series, spell(sum(numbers)), link(series, buckets[0].since, buckets[-1].until)) for series, numbers in values
    ]
    return Chart(title, spell(sum(heights)), spell(top), pieces, legend, [buckets[0].label, buckets[-1].label], empty)


def _round_up(number: int) -> int:
    unit = 10 ** int(math.log10(max(1, number)))
    return int(next(step * unit for step in (1, 2, 4, 6, 8, 10) if step * unit >= number))
