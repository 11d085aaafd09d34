"""The spend report as CSV, safe to open in a spreadsheet."""

import csv
import io
from operator import itemgetter

from django.http import HttpResponse

from console.spend import report

_NAMES = "tenant", "bundle", "model"
_AMOUNTS = tuple(report.SpendAmounts.__annotations__)
_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")
_amounts_of = itemgetter(*_AMOUNTS)


def download(query: report.Query) -> HttpResponse:
    text = io.StringIO()
    sheet = csv.writer(text)
    sheet.writerow(["day", *_NAMES, "charged_usd", *_AMOUNTS, "unpriced"])
    sheet.writerows(map(_cells, report.rows(query)))
    disposition = f'attachment; filename="planter-spend-{query.first}-to-{query.last}.csv"'
    return HttpResponse(text.getvalue(), "text/csv; charset=utf-8", headers={"Content-Disposition": disposition})


def _cells(row: report.SpendRow) -> list[object]:
    names = map(_as_text, (row["tenant"], row["bundle"], row["model"]))
    whole, millionths = divmod(row["charged_microusd"], 1_000_000)
    usd = "" if row["unpriced"] else f"{whole}.{millionths:06}"
    return [row["day"], *names, usd, *_amounts_of(row), "true" if row["unpriced"] else "false"]


def _as_text(name: str) -> str:
    return f"'{name}" if name.startswith(_STARTS_A_FORMULA) else name
