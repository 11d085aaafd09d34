"""A comparison as JSON, for the API and for `planter compare --json`."""

from datetime import datetime
from typing import TypedDict

from runs.comparing.results import Change, Grid, Results, Row, Standing, Verdict
from runs.models import Comparison


class Figures(TypedDict):
    runs: int  # That count.
    passed: int
    checks: int
    checks_passed: int
    microusd: int
    median_ms: int
    steps_per_run: float
    withheld: int
    limit_stops: int


class VariantReport(Figures):
    letter: str
    bundle: str
    version: str
    draft: bool
    model: str | None
    verdict: Verdict
    p_value: float | None
    tasks_better: int
    tasks_worse: int


class TrialReport(TypedDict):
    state: str
    run_id: str | None
    reason: str | None


class CellReport(Figures):
    change: Change | None
    trials: list[TrialReport]


class TaskReport(TypedDict):
    number: int
    name: str
    cells: list[CellReport]


class ComparisonInfo(TypedDict):
    id: str
    title: str
    created_at: datetime
    ended_at: datetime | None
    cap_microusd: int
    charged_microusd: int
    stopped: str | None
    message: str | None


class ComparisonReport(ComparisonInfo):
    status: str
    total_runs: int
    finished_runs: int
    regressions: list[str]
    variants: list[VariantReport]
    tasks: list[TaskReport]


def info_of(comparison: Comparison) -> ComparisonInfo:
    return {
        "id": comparison.id,
        "title": comparison.title,
        "created_at": comparison.created_at,
        "ended_at": comparison.ended_at,
        "cap_microusd": comparison.cap_microusd,
        "charged_microusd": comparison.settled_microusd + comparison.held_microusd,
        "stopped": comparison.stopped,
        "message": comparison.stop_message or comparison.held_up_by or None,
    }


def report_of(grid: Grid) -> ComparisonReport:
    return {
        **info_of(grid.comparison),
        "status": grid.status,
        "total_runs": len(grid.trials),
        "finished_runs": grid.finished,
        "regressions": [row.name for row in grid.regressions],
        "variants": [_variant(standing) for standing in grid.standings],
        "tasks": [_task(row) for row in grid.worst_first],
    }


def _variant(standing: Standing) -> VariantReport:
    variant = standing.variant
    return {
        "letter": variant.letter,
        "bundle": variant.version.name,
        "version": variant.version.digest,
        "draft": variant.version.is_draft,
        "model": variant.shown_model or None,
        "verdict": standing.verdict,
        "p_value": standing.p_value,
        "tasks_better": standing.changes["better"],
        "tasks_worse": standing.changes["worse"],
        **_figures(standing.totals),
    }


def _task(row: Row) -> TaskReport:
    cells = [_cell(cell, change) for cell, change in zip(row.cells, row.changes, strict=True)]
    return {"number": row.number, "name": row.name, "cells": cells}


def _cell(cell: Results, change: Change | None) -> CellReport:
    trials = [TrialReport(state=each.state, run_id=each.run_id, reason=each.reason or None) for each in cell.trials]
    return {**_figures(cell), "change": change, "trials": trials}


def _figures(results: Results) -> Figures:
    return {
        "runs": results.tally.runs,
        "passed": results.tally.passed,
        "checks": results.checks,
        "checks_passed": results.checks_passed,
        "microusd": results.microusd,
        "median_ms": results.median_ms,
        "steps_per_run": results.steps_per_run,
        "withheld": results.withheld,
        "limit_stops": results.limit_stops,
    }
