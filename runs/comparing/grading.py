"""From a trial's ended runs to its result.

A trial passes if its run gave a whole answer and every check holds. One that was cut off by something outside the
variant, such as a kill or the cap, is not counted either way.
"""

import asyncio
import json
from collections import Counter
from collections.abc import Sequence

from runs import db
from runs.budgets import CAP
from runs.comparing.checks import Check, Finding, judge, kind_of, text_of
from runs.comparing.command_check import run_command
from runs.config.prepare import prepared_as
from runs.kernel.terms.resolve import RUN_CLOCKS
from runs.kernel.text import encode
from runs.models import Event, Run, Trial
from runs.timeline.formats import money
from runs.timeline.wording import cause_in_words, one_line

_FAILURES = {
    "contains": "Lacks “{}”",
    "matches": "No match for {}",
    "schema": "Does not fit the schema",
    "tool": "Did not use {}",
    "command": "Failed: {}",
}


def answer_of(run: Run) -> str:
    """A workflow's result counts as its answer."""
    if run.answer is not None:
        return run.answer
    if run.outcome != "ok":
        return ""
    return run.result if isinstance(run.result, str) else encode(run.result).decode()


def shared_stop(run: Run) -> tuple[str, str] | None:
    """The cause and the words, if the cap or a tenant's budget stopped it. That would stop the runs after it too."""
    if run.cause != CAP and not (run.cause or "").startswith("tenant_"):
        return None
    error = run.error or {}
    shortage = f"The next call might have cost {money(error['needed'])}, and only {money(error['remaining'])} was left"
    if run.cause == CAP:
        return "cap", f"{shortage} of the cap. Compare again with a higher one."
    return "budget", f"{shortage} of the tenant's budget. {error['hint']}"


def measure(trial: Trial, runs: Sequence[Run]) -> None:
    """`runs` are all that it took, the latest last."""
    trial.outcome = "partial" if runs[-1].partial else runs[-1].outcome
    trial.microusd = sum(run.charged_microusd or 0 for run in runs)
    trial.ms = sum((run.peaks or {}).get("run_duration_ms", 0) for run in runs)
    trial.steps = sum((run.usage or {}).get("model_calls", 0) for run in runs)
    trial.withheld = sum(run.withheld or 0 for run in runs)


async def grade(trial: Trial, runs: Sequence[Run], checks: Sequence[Check]) -> None:
    """Raises `Refusal` or `CallFailed` if a command could not be tried."""
    run = runs[-1]
    if not run.is_whole:
        excuse = await db.read_patiently(_excuse_for, run)
        trial.state = Trial.State.UNCOUNTED if excuse else Trial.State.FAILED
        trial.reason = excuse or (f"{run.partial} ran out" if run.partial else f"Stopped: {cause_in_words(run.cause)}")
        return
    calls: Counter[str] = Counter()
    for each in runs:
        calls.update((each.usage or {}).get("calls", {}))
    trial.findings = [await _finding(check, run, calls) for check in checks]
    failed = [check for check, finding in zip(checks, trial.findings, strict=True) if not finding["passed"]]
    trial.checks_passed = len(checks) - len(failed)
    trial.state = Trial.State.FAILED if failed else Trial.State.PASSED
    if failed:
        trial.reason = _FAILURES[kind_of(failed[0])].format(one_line(text_of(failed[0]), 60))


def _excuse_for(run: Run) -> str | None:
    if stop := shared_stop(run):
        return f"Cut off by the {stop[0]}"
    if run.cause == "run/killed":
        return "Killed"
    if (run.cause or "").startswith(("run/lost", "host/", "workspace/")):
        return cause_in_words(run.cause)
    is_late = run.outcome == "wall_budget" or run.cause in RUN_CLOCKS or "wall_seconds" in (run.partial or "")
    if is_late and _waited_under_the_cap(run):
        return "Out of time, after waiting for room under the cap"
    return None


def _waited_under_the_cap(run: Run) -> bool:
    waits = Event.objects.of_run(run).filter(kind="waiting_for_room").values_list("payload", flat=True)
    return any(json.loads(payload)["limit"] == CAP for payload in waits)


async def _finding(check: Check, run: Run, calls: Counter[str]) -> Finding:
    if kind_of(check) != "command":
        return await asyncio.to_thread(judge, check, answer_of(run), calls)
    prepared = await db.read_patiently(prepared_as, run.setup_id)
    assert prepared.recipe.place  # A comparison is refused without one.
    source = prepared.recipe.place.source(run.session_id, run.tenant_id or "")
    return await run_command(check["command"], answer_of(run), source, prepared.terms.keyring)
