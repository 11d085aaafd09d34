"""Why a run ended, in words, and the setting that would change it."""

from dataclasses import dataclass

from runs.kernel.limits.catalog import CATALOG
from runs.kernel.limits.units import spell
from runs.kernel.terms.terms import INVENTED_ROLE
from runs.kernel.text import Json
from runs.models import Run
from runs.timeline import formats
from runs.timeline.wording import GUARDRAILS, OUTCOMES, Tone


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
        headline = (
            f"Stopped by the {GUARDRAILS[error['code']].lower()}{' guardrail' if run.outcome == 'error' else ''}."
        )
        return Verdict(headline, tone, error["message"], error["hint"], error.get("key"))
    if error["limit"]:
        return _breach(run, error, tone)
    headline = "The model call failed." if error["code"].startswith("model/") else "The run failed."
    return Verdict("The run was lost." if run.outcome == "lost" else headline, tone, error["message"], error["hint"])


def _breach(run: Run, error: Json, tone: Tone) -> Verdict:
    name, limit = error["limit"], CATALOG.get(error["limit"])
    message = f"It bounds {limit.meaning[0].lower()}{limit.meaning[1:]}" if limit else error["message"]
    if "needed" in error:
        needed, left = (_amount(error[key], error["unit"]) for key in ("needed", "remaining"))
        message = f"The next call could have used up to {needed}, and {left} remained, so it was not sent."
    if limit is None:  # A tenant's or the playground's budget.
        return Verdict(f"Stopped by the budget {name}.", tone, message, error["hint"])
    headline = f"Stopped by the limit {name}, at {spell(limit, error['value'])}."
    return Verdict(headline, tone, message, error["hint"], error.get("key"), name)


def _amount(number: int, unit: str) -> str:
    return formats.money(number) if unit == "microusd" else f"{number:,} tokens"


def _success(run: Run) -> Verdict:
    if run.partial:
        message = f"The agent was about to reach {run.partial}, and was told to answer with what it had."
        return Verdict("Partial answer.", "warn", message)
    if run.read_nothing:
        return Verdict("Replied without reading anything.", "plain", "The parent started no agent.")
    if run.failed_agents:
        return Verdict("Answered in part.", "warn", f"No answer came from: {', '.join(run.failed_agents)}.")
    if run.withheld:
        return Verdict("Answered, once it had read.", "good", "An earlier answer was withheld by the guardrail.")
    return Verdict("Answered." if run.answer is not None else "Finished.", "good")


def deciding_bundle(run: Run) -> str:
    """Whose manifest holds that setting: the run's own, unless it ended in one agent's failure."""
    bundle = (run.error or {}).get("bundle")
    return bundle if bundle and bundle != INVENTED_ROLE else run.bundle
