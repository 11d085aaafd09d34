"""What a run's page says about it as a whole: its meters, its lanes, and why it ended."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass

from django.conf import settings
from django.db.models import Count, F, Q, Sum
from django.template.loader import render_to_string

from runs.kernel.ledger import COST, TOKENS
from runs.kernel.limits.catalog import CATALOG
from runs.kernel.limits.units import spell
from runs.kernel.resolve import RUN_CLOCKS
from runs.kernel.text import Json
from runs.kernel.workspace import has_copy
from runs.models import Run
from runs.timeline import figures
from runs.timeline.fold import Outline
from runs.timeline.wording import GUARDRAILS, OUTCOMES, Tone

PARTS = ("status", "actions", "meters", "verdict", "lanes", "outcome")
_SHORTFALL = re.compile(r"requires a (\d+) (?P<unit>\w+) reservation with (\d+) remaining")
_MANIFEST_KEYS = {
    "guardrail/required_tool": "runtime.require_tool",
    "guardrail/loop": "runtime.may_repeat",
    "guardrail/token_budget": "budget.tokens",
    "guardrail/max_steps": "runtime.max_steps",
    "run/wall_budget": "budget.wall_seconds",
}


@dataclass(frozen=True)
class Meter:
    name: str
    spent: int | None
    cap: int | None
    spell: Callable[[int], str]
    reserved: int = 0
    note: str = ""

    @property
    def reading(self) -> str:
        return "unpriced" if self.spent is None else self.spell(self.spent)

    @property
    def cap_reading(self) -> str:
        return f"of {self.spell(self.cap)}" if self.cap else "no cap"

    @property
    def reserved_reading(self) -> str:
        return self.spell(self.reserved)

    @property
    def spent_share(self) -> str:
        return self._share(self.spent or 0)

    @property
    def held_share(self) -> str:
        return self._share((self.spent or 0) + self.reserved)

    @property
    def is_full(self) -> bool:
        return bool(self.cap and (self.spent or 0) >= self.cap)

    def _share(self, amount: int) -> str:
        return f"{min(100, 100 * amount / self.cap) if self.cap else 0:.1f}%"


@dataclass(frozen=True)
class Verdict:
    headline: str
    tone: Tone
    message: str = ""
    hint: str | None = None
    manifest_key: str | None = None  # What would change it: in the bundle, or among the ceilings.
    ceiling: str | None = None


def render_parts(run: Run, outline: Outline, *, is_admin: bool) -> dict[str, str]:
    """Each part is one element with an id, by which a live page replaces it."""
    context = {
        "run": run,
        "outline": outline,
        "is_admin": is_admin,
        "meters": meters_of(run, outline),
        "verdict": None if run.is_live else verdict_of(run),
        "has_patch": has_copy(settings.PLNT.home, run.session_id),
        "culprit": _culprit(run, outline),
    }
    return {part: render_to_string(f"run/{part}.html", context) for part in PARTS}


def meters_of(run: Run, outline: Outline) -> list[Meter]:
    limits, used = run.setup.limits, _receipt_totals(run)
    budgets = [lane.budget for lane in outline.lanes if lane.budget]
    own_budgets = bool(budgets) and outline.lanes[0].budget  # A workflow has none, and may call models itself.
    agent_tokens = sum(budget["tokens"] for budget in budgets) if own_budgets else None
    if limits[TOKENS] and limits[TOKENS] <= (agent_tokens or limits[TOKENS]):
        tokens = Meter("Tokens", used["settled_tokens"], limits[TOKENS], figures.count, used["held_tokens"])
    else:
        tokens = Meter("Tokens", used["tokens"], agent_tokens, figures.count, used["held_tokens"])
    most_calls = limits["workflow_capability_calls_per_name"]
    steps = min(most_calls, sum(budget["max_steps"] for budget in budgets)) if own_budgets else most_calls
    ended_at = run.ended_at.timestamp() if run.ended_at else time.time()
    elapsed = round((ended_at - (outline.started_at or ended_at)) * 1000)
    cost = None if used["unpriced"] and not used["priced"] else used["microusd"]
    note = (
        "upper bound"
        if used["bounded"] and cost
        else "partly unpriced"
        if used["unpriced"] and cost is not None
        else ""
    )
    return [
        Meter("Cost", cost, limits[COST], figures.money, used["held_microusd"], note),
        tokens,
        Meter("Time", max(0, elapsed), min(limits[clock] for clock in RUN_CLOCKS), figures.duration),
        Meter("Steps", used["attempts"] - outline.retries, steps, figures.count),
    ]


def _receipt_totals(run: Run) -> Json:
    held, billed = Q(basis="held"), ~Q(basis="free")
    totals = run.receipts.aggregate(
        attempts=Count("id"),
        microusd=Sum("charged_microusd", filter=~held, default=0),
        held_microusd=Sum("reserved_microusd", filter=held, default=0),
        tokens=Sum(F("prompt_tokens") + F("completion_tokens"), default=0),
        settled_tokens=Sum("charged_tokens", filter=~held, default=0),
        held_tokens=Sum("reserved_tokens", filter=held, default=0),
        priced=Count("charged_microusd", filter=billed),
        unpriced=Count("id", filter=billed & Q(charged_microusd=None)),
        bounded=Count("id", filter=Q(basis="upper_bound")),
    )
    return {name: int(total) for name, total in totals.items()}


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
    message = f"It bounds: {limit.meaning[0].lower()}{limit.meaning[1:]}" if limit else error["message"]
    if short := _SHORTFALL.search(error["message"]):
        needed, left = (
            figures.money(int(n)) if short["unit"] == "microUSD" else f"{int(n):,} tokens" for n in short.group(1, 3)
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


def _culprit(run: Run, outline: Outline) -> str:
    """The bundle whose manifest decided the ending: under the parent, the first agent that ended that way."""
    planned = [lane for lane in outline.lanes[1:] if lane.state == run.outcome and lane.bundle != "invented-role"]
    return (
        planned[0].bundle
        if planned and run.failed_agents and run.cause != "run/wall_budget" and run.outcome != "limit"
        else run.bundle
    )
