"""A run's use of money, tokens, time and steps, each against the cap that binds it."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from django.db.models import Count, F, Q, QuerySet, Sum

from runs.config.binding import STEPS, TOKEN_BUDGET, WALL
from runs.config.prepare import recipe_of
from runs.kernel.documents.bundle import Bundle
from runs.kernel.limits.catalog import CATALOG, Limit
from runs.kernel.limits.units import spell
from runs.kernel.record.ledger import COST, TOKENS
from runs.kernel.terms.resolve import RUN_CLOCKS
from runs.kernel.text import Json
from runs.models import BundleVersion, Event, Receipt, Run, Setup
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


class Caps(NamedTuple):
    microusd: int | None
    tokens: int | None
    ms: int
    steps: int


def caps_of(limits: Mapping[str, int | None], bundle: Bundle) -> Caps:
    """What binds a whole run. Under the parent or a workflow, each agent has budgets of its own besides."""
    tokens, steps = limits[TOKENS], limits["workflow_capability_calls_per_name"] or 0
    steps = min(steps, limits["workflow_capability_calls"] or 0)
    if bundle.is_one_agent:
        tokens = min(filter(None, [tokens, bundle.manifest.budget.tokens]))
        steps = min(steps, bundle.manifest.runtime.max_steps)
    return Caps(limits[COST], tokens, min(limits[clock] or 0 for clock in RUN_CLOCKS), steps)


class RunClock(NamedTuple):
    ms: int
    zero: float | None  # While it runs: when it would have read nothing, had it never stood still.


def clock_of(run: Run, outline: Outline) -> RunClock:
    """It stands still while the run waits for a person."""
    if peak := (run.peaks or {}).get(RUN_CLOCKS[0]):
        return RunClock(peak, None)
    before, since = 0.0, outline.started_at
    if run.pause:
        before = run.pause["clocks"].get(RUN_CLOCKS[0], 0)
        after_the_wait = Event.objects.of_run(run).filter(seq__gt=run.pause["trace"]["seq"])
        since = after_the_wait.values_list("ts", flat=True).first()
    if since is None or run.status in ("queued", "waiting"):
        return RunClock(round(before * 1000), None)
    until = run.ended_at.timestamp() if run.ended_at else time.time()
    return RunClock(round((before + max(0, until - since)) * 1000), since - before if run.is_live else None)


def meters_of(run: Run, outline: Outline) -> list[Gauge]:
    """Money and tokens are from receipts. A meter shows one agent's own cap if that is what ended the run."""
    limits, used = run.setup.limits, _receipt_totals(run.receipts.all())
    caps = caps_of(limits, _bundle_of(run.setup_id))
    tokens = used["settled_tokens"] if caps.tokens == limits[TOKENS] and caps.tokens else used["tokens"]
    meters = [
        _cost(used, caps.microusd),
        Gauge("Tokens", tokens, caps.tokens, formats.count, used["held_tokens"]),
        Gauge(
            "Time",
            clock_of(run, outline).ms,
            caps.ms,
            formats.duration,
            note="stands still" if run.status == "waiting" else "",
        ),
        Gauge("Steps", sum(lane.steps for lane in outline.lanes), caps.steps, formats.count),
    ]
    own = _meter_of_stopped_agent(run, outline)
    return [own if own and own.name == meter.name else meter for meter in meters]


@lru_cache(maxsize=256)
def _bundle_of(setup_id: str) -> Bundle:
    """With the budgets that the run has, which for a continued one are those of a later version."""
    root = recipe_of(Setup.objects.get(id=setup_id)).root
    return root.load(BundleVersion.objects.in_bulk([root.version, root.limits_from or root.version])).bundle


def _meter_of_stopped_agent(run: Run, outline: Outline) -> Gauge | None:
    error = run.error or {}
    lane = next((lane for lane in outline.lanes[1:] if lane.agent_id == error.get("agent") and lane.budget), None)
    if lane is None:
        return None
    used, key, note = (
        _receipt_totals(run.receipts.filter(agent_id=lane.agent_id)),
        error.get("key"),
        f"of {lane.agent_id}",
    )
    if key == WALL and lane.budget["wall_seconds"]:
        return Gauge(
            "Time", round(lane.took_ms), round(lane.budget["wall_seconds"] * 1000), formats.duration, note=note
        )
    if key == STEPS:
        return Gauge("Steps", lane.steps, lane.budget["max_steps"], formats.count, note=note)
    if key == TOKEN_BUDGET:
        return Gauge("Tokens", used["tokens"], lane.budget["tokens"], formats.count, note=note)
    if error["limit"] == TOKENS:
        return Gauge("Tokens", used["settled_tokens"], error["value"], formats.count, note=note)
    if error["limit"] == COST:
        return Gauge("Cost", used["microusd"], error["value"], formats.money, note=note)
    return None


def cost_of(receipts: QuerySet[Receipt]) -> Gauge:
    return _cost(_receipt_totals(receipts), None)


def _cost(used: Json, cap: int | None) -> Gauge:
    if used["unpriced"] and not used["priced"]:
        return Gauge("Cost", None, cap, formats.money)
    note = ""
    if used["unpriced"]:
        note = "partly unpriced"
    elif used["bounded"] and used["microusd"]:
        note = "upper bound"
    elif used["saved"] > 0:
        note = f"caching saved {formats.money(used['saved'])}"
    return Gauge("Cost", used["microusd"], cap, formats.money, used["held_microusd"], note)


def costs_of(caps: Mapping[str, int | None]) -> dict[str, Gauge]:
    """For several runs, given by id with their caps, in one query."""
    rows: Any = Receipt.objects.filter(run__in=caps).values("run").order_by().annotate(**_totals())
    used = {row.pop("run"): row for row in rows}
    return {run: _cost(_as_counts(used.get(run, dict.fromkeys(_totals(), 0))), cap) for run, cap in caps.items()}


def _receipt_totals(receipts: QuerySet[Receipt]) -> Json:
    return _as_counts(receipts.aggregate(**_totals()))


def _as_counts(totals: Json) -> Json:
    return {name: int(total) for name, total in totals.items()}


def _totals() -> Json:
    held, billed = Q(basis="held"), ~Q(basis="free")
    return {
        "saved": Sum("saved_microusd", default=0),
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
        limit = CATALOG[name]
        peak = (run.peaks or {}).get(name)
        share = 100 * peak / value if peak and value else 0
        rows.append(LimitUse(limit, spell(limit, value), spell(limit, peak) if peak else "", share))
    return sorted(rows, key=lambda row: -row.share)
