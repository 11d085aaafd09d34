"""A row as HTML. Built in Python, since a template is ten times slower and a run can have thousands."""

from collections.abc import Iterable
from html import escape

from django.utils.safestring import SafeString, mark_safe

from runs.timeline.fold import Row
from runs.timeline.formats import duration, money
from runs.timeline.markup import python

LANE_COLOURS = 6
PROGRAM_LINES = 12
PROGRAM_CHARACTERS = 1200


def rows_html(run_url: str, rows: Iterable[Row], id_prefix: str = "") -> SafeString:
    """The rows of a job's earlier part need an `id_prefix`, since they share a page with another run's."""
    return mark_safe("".join(_row(run_url, row, id_prefix + row.key) for row in rows))


def _row(run_url: str, row: Row, key: str) -> str:
    classes = f"row {row.kind} {row.words.tone} lane-{row.lane.number % LANE_COLOURS}"
    if row.pending:
        classes += " pending"
    if row.nested:
        classes += " nested"
    step = row.result_seq if row.kind == "evaluation" and row.result_seq else row.seq
    agent = f'<span class="agent">{escape(row.lane.agent_id)}</span>' if row.lane.number else ""
    drawn_ms = row.duration_ms - row.left_out_ms if row.duration_ms else 0
    cost = money(row.running_cost) if row.running_cost else ""
    return (
        f'<li id="row-{key}" class="{classes}" data-seq="{step}" data-result="{row.result_seq or ""}"'
        f' data-start="{row.start_ms:.0f}" data-took="{drawn_ms:.0f}">'
        f'<a href="{run_url}?step={step}" id="step-{key}">'
        f'<span class="what">{agent}<b>{escape(row.words.title)}</b> <span>{escape(row.words.detail)}</span></span>'
        f'<span class="track"><i></i></span>'
        f'<span class="took">{"" if row.duration_ms is None else escape(duration(row.duration_ms))}</span>'
        f'<span class="cost">{cost}</span>{_program(row.code) if row.code else ""}</a></li>'
    )


def _program(code: str) -> str:
    start = "\n".join(code[:PROGRAM_CHARACTERS].strip("\n").splitlines()[:PROGRAM_LINES])
    return f'<code class="program">{python(start)}{"…" if len(start) < len(code.strip()) else ""}</code>'
