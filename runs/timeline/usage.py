"""A run's use of money, tokens, time and steps, each against the cap that binds it."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from django.db.models import Count, F, Q, Sum

from runs.kernel.limits.catalog import CATALOG, Limit
from runs.kernel.limits.units import spell
from runs.kernel.record.ledger import COST, TOKENS
from runs.kernel.terms.resolve import RUN_CLOCKS
from runs.kernel.text import Json
from runs.models import Receipt, Run
from runs.timeline import formats
from runs.timeline.fold import Outline


@dataclass(frozen=True)
class Gauge:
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
        return "no cap" if self.cap is None else f"of {self.spell(self.cap)}"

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
        return self.cap is not None and (self.spent or 0) >= self.cap

    def _share(self, amount: int) -> str:
        if not self.cap:
            return "100%" if self.is_full else "0%"
        return f"{min(100, 100 * amount / self.cap):.1f}%"


def meters_of(run: Run, outline: Outline) -> list[Gauge]:
    """From receipts, which are whole even when the trace has dropped events."""
    limits, used = run.setup.limits, _receipt_totals(run)
    ended_at = run.ended_at.timestamp() if run.ended_at else time.time()
    elapsed = max(0, round((ended_at - (outline.started_at or ended_at)) * 1000))
    most_calls = limits["workflow_capability_calls_per_name"]
    most_steps = min(most_calls, _agents_budget(outline, "max_steps") or most_calls)
    return [
        _cost(used, limits[COST]),
        _tokens(used, limits[TOKENS], _agents_budget(outline, "tokens")),
        Gauge("Time", elapsed, min(limits[clock] for clock in RUN_CLOCKS), formats.duration),
        Gauge("Steps", used["attempts"] - outline.retries, most_steps, formats.count),
    ]


def _agents_budget(outline: Outline, key: str) -> int | None:
    """Of those that have started. None under a workflow, which has no budget and may call models itself."""
    if not (outline.lanes and outline.lanes[0].budget):
        return None
    return sum(lane.budget.get(key, 0) for lane in outline.lanes)


def _cost(used: Json, cap: int | None) -> Gauge:
    if used["unpriced"] and not used["priced"]:
        return Gauge("Cost", None, cap, formats.money)
    note = "partly unpriced" if used["unpriced"] else "upper bound" if used["bounded"] and used["microusd"] else ""
    return Gauge("Cost", used["microusd"], cap, formats.money, used["held_microusd"], note)


def _tokens(used: Json, run_cap: int | None, agents_cap: int | None) -> Gauge:
    if run_cap and run_cap <= (agents_cap or run_cap):
        return Gauge("Tokens", used["settled_tokens"], run_cap, formats.count, used["held_tokens"])
    return Gauge("Tokens", used["tokens"], agents_cap, formats.count, used["held_tokens"])


def costs_of(caps: Mapping[str, int | None]) -> dict[str, Gauge]:
    """For several runs, given by id with their caps, in one query."""
    rows: Any = Receipt.objects.filter(run__in=caps).values("run").order_by().annotate(**_totals())
    used = {row.pop("run"): row for row in rows}
    return {run: _cost(_as_counts(used.get(run, dict.fromkeys(_totals(), 0))), cap) for run, cap in caps.items()}


def _receipt_totals(run: Run) -> Json:
    return _as_counts(run.receipts.aggregate(**_totals()))


def _as_counts(totals: Json) -> Json:
    return {name: int(total) for name, total in totals.items()}


def _totals() -> Json:
    held, billed = Q(basis="held"), ~Q(basis="free")
    return {
        "attempts": Count("id"),
        "microusd": Sum("charged_microusd", filter=~held, default=0),
        "held_microusd": Sum("reserved_microusd", filter=held, default=0),
        "tokens": Sum(F("prompt_tokens") + F("completion_tokens"), default=0),
        "settled_tokens": Sum("charged_tokens", filter=~held, default=0),
        "held_tokens": Sum("reserved_tokens", filter=held, default=0),
        "priced": Count("charged_microusd", filter=billed),
        "unpriced": Count("id", filter=billed & Q(charged_microusd=None)),
        "bounded": Count("id", filter=Q(basis="upper_bound")),
    }


@dataclass(frozen=True)
class LimitUse:
    limit: Limit
    value: str
    peak: str
    share: float


def limit_rows(run: Run) -> list[LimitUse]:
    """The fullest first."""
    rows = []
    for name, value in run.setup.limits.items():
        limit, peak = CATALOG[name], (run.peaks or {}).get(name)
        share = 100 * peak / value if peak and value else 0
        rows.append(LimitUse(limit, spell(limit, value), spell(limit, peak) if peak else "", share))
    return sorted(rows, key=lambda row: -row.share)
