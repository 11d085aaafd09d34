import asyncio
import json
import signal
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import uvloop
from django.conf import settings
from django.core.management.base import CommandParser

from console.management import base
from console.management.progress import printable
from console.operations.migrate import prepare_database
from console.server.process import running, tune_process
from runs import db
from runs.access import OPERATOR
from runs.comparing import comparisons, task_files, task_sets, tasks
from runs.comparing.driver import drive
from runs.comparing.report import report_of
from runs.comparing.results import Grid, Results
from runs.comparing.tasks import TaskSpec
from runs.comparing.variants import VariantSpec
from runs.config.address import known_address
from runs.config.prepare import places_for
from runs.kernel.errors import Refusal
from runs.kernel.limits.units import dollars
from runs.kernel.workspace import check_folder
from runs.models import Comparison, Run, Trial
from runs.timeline.formats import duration, money, plural

INCOMPLETE, REGRESSION = 3, 4
PROGRESS_SECONDS = 1


class Command(base.Command):
    help = (
        "Run tasks by up to four variants, under one cost cap. The first is the baseline. "
        f"Exits with {REGRESSION} if a task got worse, and with {INCOMPLETE} if some runs were cut off."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("variants", nargs="+", metavar="VARIANT", help="a folder or NAME[@VERSION], then +MODEL if it has its own")
        add("--tasks", required=True, metavar="FILE", help=f"JSON Lines or CSV, or a set such as {task_sets.DEMO_SET}")
        add("--cap", required=True, metavar="DOLLARS", help="the most that all the runs may cost together")
        add("--tenant", metavar="T", help="whose installs, sets, workspaces and budgets to use")
        add("--model", help="for variants that name none: an installed alias, or drill:NAME")
        add("--workspace", metavar="PATH", help="for tasks that name none: a folder, or a workspace's name")
        add("--repeats", type=int, default=1, metavar="N", help="runs of each task by each variant (default: 1)")
        add("--concurrency", type=int, default=comparisons.AT_ONCE, metavar="N", help="runs at once (default: 4)")
        add("--allow-chance", action="store_true", help="fail only if a variant is worse by more than chance")
        add("--json", action="store_true", dest="as_json", help="print the result as JSON, and no progress")

    def handle(self, *, as_json: bool, allow_chance: bool, **options: Any) -> None:
        prepare_database()
        plan = _plan_of(options)
        tune_process()
        grid = Grid(Comparison.objects.get(id=uvloop.run(_carry_out(plan, quiet=as_json))))
        self.stdout.write(json.dumps(report_of(grid), indent=2, default=str) if as_json else printable(_summary(grid)))
        is_worse = any(standing.verdict == "worse" for standing in grid.standings)
        if is_worse or (grid.regressions and not allow_chance):
            sys.exit(REGRESSION)
        if grid.status != "complete":
            sys.exit(INCOMPLETE)


def _plan_of(options: dict[str, Any]) -> comparisons.Plan:
    tenant, workspace = options["tenant"], options["workspace"]
    tasks.require_access(OPERATOR, tenant)
    try:
        cap = comparisons.parse_cap(options["cap"])
    except ValueError as error:
        raise Refusal("request/invalid", f"--cap: {error}") from None
    plan = comparisons.Plan(
        tenant,
        _tasks_of(tenant, options["tasks"]),
        [_variant_of(text, options["model"]) for text in options["variants"]],
        cap,
        repeats=options["repeats"],
        concurrency=options["concurrency"],
        title=Path(options["tasks"]).name[:200],
    )
    if workspace is None or workspace in places_for(tenant):
        return replace(plan, workspace=workspace)
    return replace(plan, folder=str(check_folder(workspace, settings.PLNT.home)))


def _tasks_of(tenant: str | None, source: str) -> list[TaskSpec]:
    if not Path(source).is_file() and (source in task_sets.sets_for(tenant) or not {"/", "."} & set(source)):
        return task_sets.tasks_in(tenant, source)
    with open(source, "rb") as opened:
        file = task_files.read_tasks(opened.read(task_files.MOST_BYTES + 1), source)
    if file.remark:
        print(printable(file.remark), file=sys.stderr)
    return file.tasks


def _variant_of(text: str, model: str | None) -> VariantSpec:
    spec = VariantSpec(text) if Path(text).is_dir() else VariantSpec.parse(text)
    if base.is_folder(spec.bundle):
        bundle = base.read_bundle(spec.bundle)
        spec = replace(spec, bundle=bundle.name, files=dict(bundle.files))
    return replace(spec, model=spec.model or model)


async def _carry_out(plan: comparisons.Plan, *, quiet: bool) -> str:
    """A signal kills it, so that no server goes on spending for a job that was cancelled."""
    async with running("The command was terminated.") as runner:
        comparison = await db.call(comparisons.create, OPERATOR, plan, runner.lease.id)
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            asyncio.get_running_loop().add_signal_handler(
                number, lambda: runner.spawn(comparisons.kill(OPERATOR, comparison))
            )
        showing = None if quiet else runner.spawn(_show_progress(comparison, plan.runs))
        await drive(runner, comparison.id, here=True)
        if showing:
            showing.cancel()
    return comparison.id


async def _show_progress(comparison: Comparison, runs: int) -> None:
    cap = dollars(comparison.cap_microusd)
    print(f"{plural(runs, 'run')}, which may cost {cap} at most. Ctrl-C kills them all.", file=sys.stderr)
    shown = ""
    while True:
        await asyncio.sleep(PROGRESS_SECONDS)
        if (line := await db.read_patiently(_progress, comparison.id, runs)) != shown:
            print(shown := line, file=sys.stderr)


def _progress(comparison_id: str, runs: int) -> str:
    comparison = Comparison.objects.get(id=comparison_id)
    left = comparison.trials.filter(state__in=[Trial.State.PENDING, Trial.State.RUNNING]).count()
    line = f"{runs - left:,} of {runs:,} done, {money(comparison.settled_microusd)} spent. {comparison.held_up_by}"
    if waiting := Run.objects.waiting().filter(comparison=comparison_id).count():
        line += f"{plural(waiting, 'run')} cannot go on until someone approves a call in the console."
    return line.strip()


def _summary(grid: Grid) -> str:
    comparison = grid.comparison
    rows = [["", "Variant", "Passed", "Checks", "Cost", "Time", "Steps", "Withheld", "Limit stops"]]
    rows += [[each.variant.letter, str(each.variant), *_figures(each.totals)] for each in grid.standings]
    verdicts = [f"{each.variant.letter}: {each.title}. {each.words}" for each in grid.standings[1:]]
    parts = [base.table(rows), "\n".join(verdicts), _regressions(grid)]
    if grid.uncounted:
        cause = comparison.stop_message or next(each.reason for each in grid.trials if each.state == "uncounted")
        parts.append(f"Incomplete: {grid.uncounted:,} of {plural(len(grid.trials), 'run')} do not count. {cause}")
    spent = f"Spent {money(comparison.settled_microusd)} of {dollars(comparison.cap_microusd)}."
    parts.append(f"{spent} The grid is at {known_address()}{comparison.get_absolute_url()}")
    return "\n\n".join(filter(None, parts))


def _figures(totals: Results) -> list[str]:
    return [
        f"{totals.tally.passed}/{totals.tally.runs}",
        f"{totals.checks_passed}/{totals.checks}",
        money(totals.microusd),
        duration(totals.median_ms),
        f"{totals.steps_per_run:g}",
        str(totals.withheld),
        str(totals.limit_stops),
    ]


def _regressions(grid: Grid) -> str:
    rows = [
        [f"  {variant.letter}", row.name, _drop(row.cells[0], cell), cell.reason]
        for row in grid.regressions
        for variant, cell, change in zip(grid.variants, row.cells, row.changes, strict=True)
        if change == "worse"
    ]
    return f"Got worse:\n{base.table(rows)}" if rows else ""


def _drop(baseline: Results, cell: Results) -> str:
    return f"{baseline.tally.passed}/{baseline.tally.runs} -> {cell.tally.passed}/{cell.tally.runs}"
