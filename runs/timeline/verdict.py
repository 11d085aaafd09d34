"""Why a run ended, in words."""

from dataclasses import dataclass

from runs.config.binding import Binding
from runs.kernel.limits.catalog import CATALOG
from runs.kernel.text import Json
from runs.models import Run
from runs.timeline.wording import GUARDRAILS, OUTCOMES, Tone, budget_in_words, limit_in_words, why_stopped


@dataclass(frozen=True)
class Verdict:
    headline: str
    tone: Tone
    message: str = ""
    hint: str | None = None


def verdict_of(run: Run, binding: Binding) -> Verdict:
    if run.outcome == "ok":
        return _success(run, binding)
    error, tone = run.error or {}, OUTCOMES[run.outcome or ""][1]
    if error["code"] == "run/killed":
        return Verdict(error["message"], tone)
    agent = error.get("agent", run.bundle)
    stopped = "Stopped" if agent == run.bundle else f"The agent {agent} ({binding.bundle}) was stopped"
    if guardrail := GUARDRAILS.get(error["code"]):
        name = f"{guardrail} guardrail" if run.outcome == "error" else guardrail
        return Verdict(f"{stopped} by the {name.lower()}.", tone, error["message"], error["hint"])
    if (binding.budget or "").startswith("playground_"):
        return Verdict("Stopped by the playground's daily quota.", tone, why_stopped(error))
    if error["limit"]:
        headline = f"{stopped} by {limit_in_words(error['limit'], error['value'])}."
        return Verdict(headline, tone, _about_the_breach(error), error["hint"])
    headline = "The model call failed." if error["code"].startswith("model/") else "The run failed."
    return Verdict("The run was lost." if run.outcome == "lost" else headline, tone, error["message"], error["hint"])


def _about_the_breach(error: Json) -> str:
    if "needed" in error or error["limit"] not in CATALOG:
        return why_stopped(error)
    meaning = CATALOG[error["limit"]].meaning
    message = f"It bounds {meaning[0].lower()}{meaning[1:]}"
    if error.get("key") == "budget.wall_seconds":
        return f"{message} Setting budget.wall_seconds in the manifest lifts both of the run's clocks."
    return message


def _success(run: Run, binding: Binding) -> Verdict:
    if run.partial:
        setting = budget_in_words(binding.budget) if binding.budget else binding.name
        message = f"The agent was about to reach {setting}, and was told to answer with what it had."
        return Verdict("Partial answer.", "warn", message)
    if run.read_nothing:
        return Verdict("Replied without reading anything.", "plain", "The parent started no agent.")
    if run.failed_agents:
        return Verdict("Answered in part.", "warn", f"No answer came from: {', '.join(run.failed_agents)}.")
    if run.withheld:
        return Verdict("Answered, once it had read.", "good", "An earlier answer was withheld by the guardrail.")
    return Verdict("Answered." if run.answer is not None else "Finished.", "good")
