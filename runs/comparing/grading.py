"""From a trial's ended runs to its result.

A trial passes if its run gave a whole answer and every check holds. One that was cut off by something outside the
variant, such as a kill or the cap, is not counted either way.
"""

import asyncio
from collections import Counter
from collections.abc import Sequence

from runs import db
from runs.budgets import CAP
from runs.comparing.checks import Check, Finding, judge, kind_of, text_of
from runs.comparing.command_check import run_command
from runs.config.prepare import prepared_as
from runs.kernel.text import encode
from runs.models import Run
from runs.models.comparison import Trial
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


def shared_budget_of(run: Run) -> str | None:
    """ "cap" or "budget", if one of those stopped it. It would stop the runs after it too."""
    if run.cause == CAP:
        return "cap"
    return "budget" if run.outcome == "limit" and (run.cause or "").startswith("tenant_") else None


def measure(trial: Trial, runs: Sequence[Run]) -> None:
    """`runs` are all that it took, the latest last."""
    trial.outcome = "partial" if runs[-1].partial else runs[-1].outcome
    trial.microusd = sum(run.charged_microusd or 0 for run in runs)
    trial.ms = sum((run.peaks or {}).get("run_duration_ms", 0) for run in runs)
    trial.steps = sum(run.usage["model_calls"] for run in runs)
    trial.withheld = sum(run.withheld or 0 for run in runs)


async def grade(trial: Trial, runs: Sequence[Run], checks: Sequence[Check]) -> None:
    """Raises `Refusal` or `CallFailed` if a command could not be tried."""
    run = runs[-1]
    if not run.is_whole:
        is_excused = shared_budget_of(run) or run.cause in ("run/killed", "run/lost") or _is_the_host_s(run)
        trial.state = Trial.State.UNCOUNTED if is_excused else Trial.State.FAILED
        trial.reason = f"Partial answer: {run.partial} ran out" if run.partial else cause_in_words(run.cause)
        return
    calls: Counter[str] = Counter()
    for each in runs:
        calls.update(each.usage["calls"])
    trial.findings = [await _finding(check, run, calls) for check in checks]
    failed = [check for check, finding in zip(checks, trial.findings, strict=True) if not finding["passed"]]
    trial.checks_passed = len(checks) - len(failed)
    trial.state = Trial.State.FAILED if failed else Trial.State.PASSED
    if failed:
        trial.reason = _FAILURES[kind_of(failed[0])].format(one_line(text_of(failed[0]), 60))


def _is_the_host_s(run: Run) -> bool:
    return (run.cause or "").startswith(("host/", "workspace/"))


async def _finding(check: Check, run: Run, calls: Counter[str]) -> Finding:
    if kind_of(check) != "command":
        return await asyncio.to_thread(judge, check, answer_of(run), calls)
    prepared = await db.read_patiently(prepared_as, run.setup_id)
    assert prepared.recipe.place  # A comparison is refused without one.
    source = prepared.recipe.place.source(run.session_id, run.tenant_id or "")
    return await run_command(check["command"], answer_of(run), source, prepared.terms.keyring)
