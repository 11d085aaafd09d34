"""The grid's rows as HTML. Built in Python, since a template is ten times slower and a page has 1,000 cells."""

from collections.abc import Iterable
from html import escape

from django.urls import reverse
from django.utils.safestring import SafeString, mark_safe

from runs.comparing.results import Change, Grid, Result, Results, Row
from runs.timeline.formats import duration, money, plural

_TONES = {"passed": "good", "failed": "bad", "running": "live"}
_WORDS = {"passed": "Passed", "failed": "Failed", "running": "Running", "pending": "Queued", "uncounted": "Not counted"}
_MARKS = {"passed": "✓", "failed": "✗", "running": "…", "pending": "·", "uncounted": "–"}
_CHANGES = {"worse": '<b class="change">▼ worse</b>', "better": '<b class="change">▲ better</b>'}


def rows_html(grid: Grid, rows: Iterable[Row]) -> SafeString:
    page, runs = grid.comparison.get_absolute_url(), reverse("runs")
    letters = [variant.letter for variant in grid.variants]
    return mark_safe("".join(_row(row, page, runs, letters) for row in rows))


def _row(row: Row, page: str, runs: str, letters: list[str]) -> str:
    cells = "".join(_cell(runs, *each) for each in zip(letters, row.cells, row.changes, strict=True))
    link = f'<a id="task-{row.number}" href="{page}tasks/{row.number}/">{escape(row.name)}</a>'
    return f'<tr><th scope="row">{link}</th>{cells}</tr>'


def _cell(runs: str, letter: str, cell: Results, change: Change | None) -> str:
    if len(cell.trials) == 1:
        trials = _trial(runs, cell.trials[0], _WORDS[cell.trials[0].state], "pill")
    else:
        trials = "".join(_trial(runs, trial, _MARKS[trial.state], "tag") for trial in cell.trials)
    reason = f'<span class="reason">{escape(cell.reason)}</span>' if cell.reason else ""
    return (
        f'<td class="{change or ""}" data-letter="{letter}"><span class="trials">{trials}'
        f"{_CHANGES.get(change or '', '')}</span>{reason}{_figures(cell)}</td>"
    )


def _trial(runs: str, trial: Result, text: str, shape: str) -> str:
    words = _WORDS[trial.state]
    attributes = f'class="{shape} {_TONES.get(trial.state, "")}"'
    if text != words:
        attributes += f' title="{words}"'
    if trial.run_id is None:
        return f"<span {attributes}>{text}</span>"
    attributes += f' aria-label="{words}: open the run"'
    return f'<a id="run-{trial.run_id}" href="{runs}{trial.run_id}/" {attributes}>{text}</a>'


def _figures(cell: Results) -> str:
    if not cell.counted:
        return ""
    figures = [f"{cell.checks_passed}/{cell.checks} checks"] if cell.checks else []
    figures += [money(cell.microusd_per_run), duration(cell.median_ms), f"{cell.steps_per_run:g} step"]
    if cell.steps_per_run != 1:
        figures[-1] += "s"
    if cell.withheld:
        figures.append(f"{cell.withheld:,} withheld")
    if cell.limit_stops:
        figures.append(plural(cell.limit_stops, "limit stop"))
    return f'<span class="figures">{escape(" · ".join(figure.replace(" ", chr(0xA0)) for figure in figures))}</span>'
