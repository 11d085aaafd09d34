"""Budgets and quotas that many runs share. Each is one counter per period, taken by a conditional update."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from django.db import transaction
from django.db.models import F, Sum
from django.utils import timezone

from runs.access import VISITOR_PREFIX
from runs.kernel.documents.host import DRILL_PREFIX
from runs.kernel.errors import Stop
from runs.kernel.record import ledger
from runs.models import Allowance, Controls, Receipt, Tenant
from runs.models.fields import id_floor

Period = Literal["hour", "day", "month"]


def span(period: Period) -> tuple[datetime, datetime]:
    """The current one, in UTC."""
    start = timezone.now().replace(minute=0, second=0, microsecond=0)
    if period == "hour":
        return start, start + timedelta(hours=1)
    start = start.replace(hour=0)
    if period == "day":
        return start, start + timedelta(days=1)
    return start.replace(day=1), (start.replace(day=1) + timedelta(days=32)).replace(day=1)


def counter(name: str, period: Period, used_so_far: Callable[[], int] = int) -> Allowance:
    start, end = span(period)
    new = {"used": used_so_far, "expires_at": end}
    return Allowance.objects.get_or_create(key=f"{name}@{start:%Y-%m-%dT%H}", defaults=new)[0]


def take(allowance: Allowance, amount: int, limit: int) -> bool:
    return bool(Allowance.objects.filter(key=allowance.key, used__lte=limit - amount).update(used=F("used") + amount))


def give_back(key: str, amount: int) -> None:
    Allowance.objects.filter(key=key).update(used=F("used") - amount)


@dataclass(frozen=True)
class SharedBudget:
    """A tenant's, or with no tenant that of all the playground's visitors."""

    tenant: str | None
    period: Period
    unit: Literal["microusd", "tokens"]
    limit: int

    @property
    def name(self) -> str:
        return (
            f"{'tenant' if self.tenant else 'playground'}_{'daily' if self.period == 'day' else 'monthly'}_{self.unit}"
        )

    def counter(self) -> Allowance:
        return counter(f"{self.name}:{self.tenant or ''}", self.period, self.charged)

    def charged(self) -> int:
        """By the receipts of this period's runs. A budget that is set late starts from here."""
        whose = (
            {"run__tenant": self.tenant}
            if self.tenant
            else {"run__tenant": None, "run__owner__startswith": VISITOR_PREFIX}
        )
        receipts = Receipt.objects.filter(run_id__gte=id_floor(span(self.period)[0]), **whose)
        total = receipts.exclude(model__startswith=DRILL_PREFIX).aggregate(total=Sum(f"charged_{self.unit}"))["total"]
        return int(total or 0)

    def refusal(self, needed: int, used: int) -> Stop:
        unit = "microUSD" if self.unit == "microusd" else "tokens"
        words = ledger.shortfall(self.name, self.limit, unit, needed, self.limit - used)
        cure = f"raise the budget of the tenant {self.tenant}" if self.tenant else "raise the playground's quota"
        hint = f"It starts afresh on {span(self.period)[1]:%Y-%m-%d} at 00:00 UTC."
        return Stop("limit", "run/limit_exceeded", f"{words}; {cure}", hint, limit=self.name, value=self.limit)


def playground_budgets(controls: Controls) -> tuple[SharedBudget, ...]:
    return (
        SharedBudget(None, "day", "tokens", controls.playground_daily_tokens),
        SharedBudget(None, "day", "microusd", controls.playground_daily_microusd),
    )


def tenant_budgets(tenant: Tenant) -> tuple[SharedBudget, ...]:
    limits: dict[Period, int | None] = {"day": tenant.daily_microusd, "month": tenant.monthly_microusd}
    return tuple(
        SharedBudget(tenant.id, period, "microusd", limit) for period, limit in limits.items() if limit is not None
    )


@transaction.atomic
def draw(budgets: Iterable[SharedBudget], held: ledger.Receipt) -> dict[str, str]:
    """Take a reservation from every budget, or from none. Returns each counter's key, with its unit."""
    drawn: dict[str, str] = {}
    for budget in budgets:
        needed = getattr(held, f"reserved_{budget.unit}")
        if needed is None and budget.tenant:
            message = f"The tenant {budget.tenant} has a budget, but the model {held.model} has no price to count."
            raise Stop("error", "host/model_unpriced", message, "Give the model a reservation_tariff; it may be zero.")
        allowance = budget.counter()
        if not take(allowance, needed or 0, budget.limit):
            raise budget.refusal(needed or 0, allowance.used)
        drawn[allowance.key] = budget.unit
    return drawn


def settle(drawn: dict[str, str], settled: ledger.Receipt) -> None:
    for key, unit in drawn.items():
        give_back(key, (getattr(settled, f"reserved_{unit}") or 0) - (getattr(settled, f"charged_{unit}") or 0))


def recount(tenant: str) -> None:
    """Drop a tenant's counters, which miss what was spent while a budget was off. They restart from the receipts."""
    Allowance.objects.filter(key__startswith="tenant_", key__contains=f":{tenant}@").delete()


def charged(tenant: str, period: Period) -> int:
    """In microUSD, so far in this period, calls in flight included."""
    return SharedBudget(tenant, period, "microusd", 0).charged()
