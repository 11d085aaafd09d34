"""Why a run ended, in words, and the setting that would change it."""

import re
from dataclasses import dataclass

from runs.kernel.limits.catalog import CATALOG
from runs.kernel.limits.units import spell
from runs.kernel.terms.terms import INVENTED_ROLE
from runs.kernel.text import Json
from runs.models import Run
from runs.timeline import formats
from runs.timeline.fold import Outline
from runs.timeline.wording import GUARDRAILS, OUTCOMES, Tone

_SHORTFALL = re.compile(r"requires a (\d+) (?P<unit>\w+) reservation with (\d+) remaining")
_MANIFEST_KEYS = {
    "guardrail/required_tool": "runtime.require_tool",
    "guardrail/loop": "runtime.may_repeat",
    "guardrail/token_budget": "budget.tokens",
    "guardrail/max_steps": "runtime.max_steps",
    "run/wall_budget": "budget.wall_seconds",
}


@dataclass(frozen=True)
class Verdict:
    headline: str
    tone: Tone
    message: str = ""
    hint: str | None = None
    manifest_key: str | None = None  # What would change it: in the bundle, or among the ceilings.
    ceiling: str | None = None


def verdict_of(run: Run) -> Verdict:
    if run.outcome == "ok":
        return _success(run)
    error, tone = run.error or {}, OUTCOMES[run.outcome or ""][1]
    if error["code"] == "run/killed":
        return Verdict(error["message"], tone)
    if error["code"] in GUARDRAILS:
        headline = f"Stopped by the {GUARDRAILS[error['code']].lower()}{' guardrail' * (run.outcome == 'error')}."
        return Verdict(headline, tone, error["message"], error["hint"], _MANIFEST_KEYS[error["code"]])
    if error["limit"]:
        return _breach(run, error, tone)
    headline = "The model call failed." if error["code"].startswith("model/") else "The run failed."
    return Verdict("The run was lost." if run.outcome == "lost" else headline, tone, error["message"], error["hint"])


def _breach(run: Run, error: Json, tone: Tone) -> Verdict:
    name, limit = error["limit"], CATALOG.get(error["limit"])
    message = f"It bounds {limit.meaning[0].lower()}{limit.meaning[1:]}" if limit else error["message"]
    if short := _SHORTFALL.search(error["message"]):
        needed, left = (
            formats.money(int(n)) if short["unit"] == "microUSD" else f"{int(n):,} tokens" for n in short.group(1, 3)
        )
        message = f"The next call could have used up to {needed}, and {left} remained, so it was not sent."
    if limit is None:  # A tenant's or the playground's budget.
        return Verdict(f"Stopped by the budget {name}.", tone, message, error["hint"])
    headline = f"Stopped by the limit {name}, at {spell(limit, run.setup.limits[name])}."
    own_limit = f" limit {run.setup.limits[name]} " in error["message"]  # Or else an agent's or a model's tighter one.
    key = None if limit.scope == "host_only" else f"limits.{name}"
    return Verdict(headline if own_limit else f"Stopped by the limit {name}.", tone, message, error["hint"], key, name)


def _success(run: Run) -> Verdict:
    if run.read_nothing:
        return Verdict("Replied without reading anything.", "plain", "The parent started no agent.")
    if run.failed_agents:
        return Verdict("Answered in part.", "warn", f"No answer came from: {', '.join(run.failed_agents)}.")
    if run.withheld:
        return Verdict("Answered, once it had read.", "good", "An earlier answer was withheld by the guardrail.")
    return Verdict("Answered." if run.answer is not None else "Finished.", "good")


def deciding_bundle(run: Run, outline: Outline) -> str:
    """Whose manifest holds that setting: the run's own, unless it ended in a planned agent's failure."""
    if run.outcome not in ("limit", "wall_budget"):  # These may be the run's, and then every agent ends the same way.
        for lane in outline.lanes[1:]:
            if lane.state == run.outcome and lane.bundle != INVENTED_ROLE:
                return lane.bundle
    return run.bundle
