"""The Spend page: a chart over time, and the sums by tenant, bundle and model."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from console.spend import report, sheet
from console.spend.report import Query, SpendAmounts, SpendRow
from console.views.base import administrators_only
from console.views.charts import Bucket, Chart, Series, chart
from runs.kernel.text import Json
from runs.timeline.formats import money

Dimension = Literal["tenant", "bundle", "model"]
DIMENSIONS: tuple[Dimension, ...] = ("tenant", "bundle", "model")
MOST_BARS = 62
MOST_COLOURS = 5
MOST_LINES = 100


@dataclass(frozen=True)
class Line:
    name: str
    amounts: SpendAmounts
    is_unpriced: bool
    url: str


@administrators_only
def spend(request: HttpRequest) -> HttpResponse:
    query = Query(request.GET)
    by = next((name for name in DIMENSIONS if name == request.GET.get("by")), DIMENSIONS[0])
    context: Json = {"query": query, "by": by, "dimensions": DIMENSIONS, "ranges": _ranges()}
    if not query.is_valid():
        return render(request, "spend/page.html", context, status=422)
    if query.cleaned_data["format"] == "csv":
        return sheet.download(query)
    return render(request, "spend/page.html", context | _Figures(query, by).context())


def _ranges() -> list[tuple[str, date, date]]:
    today = timezone.now().date()
    last_month = today.replace(day=1) - timedelta(1)
    return [
        ("This month", today.replace(day=1), today),
        ("Last month", last_month.replace(day=1), last_month),
        ("30 days", today - timedelta(29), today),
    ]


class _Figures:
    def __init__(self, query: Query, by: Dimension) -> None:
        self._query, self._by = query, by
        self._rows = report.rows(query)
        self._filters = {name: query.cleaned_data[name] for name in DIMENSIONS if query.cleaned_data[name]}

    def context(self) -> Json:
        lines = {dimension: self._lines(dimension) for dimension in DIMENSIONS}
        return {
            "filters": [(name, value, self._url({name: ""})) for name, value in self._filters.items()],
            "total": report.total_of(self._rows),
            "unpriced_tokens": sum(row["tokens"] for row in self._rows if row["unpriced"]),
            "is_all_unpriced": all(row["unpriced"] for row in self._rows),
            "chart": self._chart(lines[self._by]) if self._rows else None,
            "tables": [(name, found[:MOST_LINES], len(found[MOST_LINES:])) for name, found in lines.items()],
        }

    def _url(self, changes: dict[str, str]) -> str:
        days = {"from": str(self._query.first), "to": str(self._query.last)}
        parameters = days | {"by": self._by} | self._filters | changes
        return "?" + urlencode({name: value for name, value in parameters.items() if value})

    def _lines(self, dimension: Dimension) -> list[Line]:
        """Dearest first."""
        groups: dict[str, list[SpendRow]] = defaultdict(list)
        for row in self._rows:
            groups[row[dimension]].append(row)
        lines = [
            Line(name, report.total_of(rows), all(row["unpriced"] for row in rows), self._url({dimension: name}))
            for name, rows in groups.items()
        ]
        return sorted(lines, key=lambda line: (-line.amounts["charged_microusd"], line.name))

    def _chart(self, lines: list[Line]) -> Chart:
        first = self._query.first
        days = (self._query.last - first).days + 1
        days_each = -(-days // MOST_BARS)
        buckets = [self._bucket(start, min(days, start + days_each) - 1) for start in range(0, days, days_each)]
        named = {
            line.name: Series(line.name, f"lane-{number}", {self._by: line.name})
            for number, line in enumerate(lines[:MOST_COLOURS], 1)
        }
        heights = {name: [0 for _ in buckets] for name in named}
        others = [0 for _ in buckets]
        for row in self._rows:
            bar = (date.fromisoformat(row["day"]) - first).days // days_each
            heights.get(row[self._by], others)[bar] += row["charged_microusd"]
        values = [
            *((series, heights[name]) for name, series in named.items()),
            (Series("All others", "lane-0"), others),
        ]
        title = "Charged each day" if days_each == 1 else f"Charged, {days_each} days to a bar"
        return chart(title, buckets, values, money, "Nothing was charged in this time.", self._url_of_piece)

    def _bucket(self, first: int, last: int) -> Bucket:
        """By the numbers of its days in the report. Its `until` is its last day."""
        since, until = (datetime.combine(self._query.first + timedelta(n), time(), UTC) for n in (first, last))
        label = " to ".join(dict.fromkeys(f"{day:%b} {day.day}" for day in (since, until)))
        return Bucket(
            since, until, label if self._query.first.year == self._query.last.year else f"{label}, {until.year}"
        )

    def _url_of_piece(self, series: Series, since: datetime, until: datetime) -> str:
        return self._url({**series.filters, "from": str(since.date()), "to": str(until.date())})
