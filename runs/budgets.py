"""Budgets that many runs share: a tenant's, that of all the playground's visitors, and a comparison's cap.

A budget has no counter of its own. Its limit is read from the configuration in force and its use from `Spend`, so
setting or changing one alters nothing but the limit. A cap's use is kept in its comparison's row, in the same way.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from django.db import connection
from django.utils import timezone

from runs.access import VISITOR_PREFIX
from runs.kernel.errors import Stop
from runs.kernel.record.ledger import Receipt, Shortage, Unit
from runs.models import Comparison, Controls, Spend, Tenant

VISITORS, OPERATOR = VISITOR_PREFIX, ""  # Payers that no tenant can be called.
CAP = "comparison_cost_microusd"
Period = Literal["hour", "day", "month"]
_TENANTS = Tenant._meta.db_table
_COMPARISONS = Comparison._meta.db_table
_SUMS = {
    "microusd": "SUM(measured_microusd + upper_bound_microusd), SUM(held_microusd)",
    "tokens": "SUM(settled_tokens), SUM(held_tokens)",
}


def span(period: Period) -> tuple[datetime, datetime]:
    """The current one, in UTC."""
    start = timezone.now().replace(minute=0, second=0, microsecond=0)
    if period == "hour":
        return start, start + timedelta(hours=1)
    start = start.replace(hour=0)
    if period == "day":
        return start, start + timedelta(days=1)
    return start.replace(day=1), (start.replace(day=1) + timedelta(days=32)).replace(day=1)


def payer_of(tenant: str | None, owner: str) -> str:
    """Whose budgets a run counts toward, and whose turn it takes in the queue."""
    return tenant or (VISITORS if owner.startswith(VISITOR_PREFIX) else OPERATOR)


@dataclass(slots=True)
class Budget:
    payer: str
    period: Period
    unit: Unit
    limit: int
    settled: int = 0
    held: int = 0

    @property
    def name(self) -> str:
        whose = "playground" if self.payer == VISITORS else "tenant"
        return f"{whose}_{'daily' if self.period == 'day' else 'monthly'}_{self.unit}"

    @property
    def left(self) -> int:
        """Not counting calls in flight."""
        return max(0, self.limit - self.settled)

    def read_use(self) -> None:
        self.settled, self.held = _use(self.payer, self.period, self.unit)

    def need_of(self, asked: Receipt) -> Shortage:
        return Shortage(self.name, asked.reserved(self.unit), self.unit)

    def refusal(self, asked: Receipt) -> Stop | None:
        """If the call would not fit even with no other in flight."""
        if asked.reserved_microusd is None and self.payer != VISITORS:
            message = f"The tenant {self.payer} has a budget, but the model {asked.model} has no price to count."
            return Stop("error", "host/model_unpriced", message, "Give the model a reservation_tariff; it may be zero.")
        needed = asked.reserved(self.unit)
        if needed <= self.left:
            return None
        whose = "the playground's quota" if self.payer == VISITORS else f"the budget of the tenant {self.payer}"
        return Stop(
            "limit",
            "run/limit_exceeded",
            f"{self.need_of(asked).words(self.limit, self.left)}; raise {whose}",
            f"It starts afresh on {span(self.period)[1]:%Y-%m-%d} at 00:00 UTC.",
            limit=self.name,
            value=self.limit,
            needed=needed,
            remaining=self.left,
            unit=self.unit,
        )


@dataclass(slots=True)
class Cap:
    """What one comparison's runs may cost between them."""

    limit: int
    settled: int
    held: int
    unit: Unit = "microusd"

    @classmethod
    def of(cls, comparison: str) -> Cap:
        """A comparison that has been deleted has nothing left."""
        with connection.cursor() as cursor:
            cursor.execute(
                f"SELECT cap_microusd, settled_microusd, held_microusd FROM {_COMPARISONS} WHERE id = %s", [comparison]
            )
            return cls(*cursor.fetchone() or (0, 0, 0))

    @property
    def left(self) -> int:
        """Not counting calls in flight."""
        return max(0, self.limit - self.settled)

    def need_of(self, asked: Receipt) -> Shortage:
        return Shortage(CAP, asked.reserved(self.unit), self.unit)

    def refusal(self, asked: Receipt) -> Stop | None:
        """If the call would not fit even with no other in flight."""
        if asked.reserved_microusd is None:
            message = f"A comparison has a cost cap, but the model {asked.model} has no price to count."
            return Stop("error", "host/model_unpriced", message, "Give the model a reservation_tariff; it may be zero.")
        if asked.reserved_microusd <= self.left:
            return None
        return Stop(
            "limit",
            "run/limit_exceeded",
            f"{self.need_of(asked).words(self.limit, self.left)}; compare again with a higher cap",
            limit=CAP,
            value=self.limit,
            needed=asked.reserved_microusd,
            remaining=self.left,
            unit=self.unit,
        )


def in_force(payers: Collection[str]) -> dict[str, list[Budget]]:
    """By payer, with their use not yet read. Nearly every commit asks, so this skips the ORM."""
    found: dict[str, list[Budget]] = {payer: [] for payer in payers}
    if VISITORS in found:
        controls = Controls.current()
        found[VISITORS].append(Budget(VISITORS, "day", "tokens", controls.playground_daily_tokens))
        found[VISITORS].append(Budget(VISITORS, "day", "microusd", controls.playground_daily_microusd))
    if tenants := [payer for payer in found if payer not in (VISITORS, OPERATOR)]:
        marks = ",".join("%s" for _ in tenants)
        with connection.cursor() as cursor:
            cursor.execute(
                f"SELECT id, daily_microusd, monthly_microusd FROM {_TENANTS} WHERE id IN ({marks})", tenants
            )
            for tenant, daily, monthly in cursor.fetchall():
                if daily is not None:
                    found[tenant].append(Budget(tenant, "day", "microusd", daily))
                if monthly is not None:
                    found[tenant].append(Budget(tenant, "month", "microusd", monthly))
    return found


def is_capped(payer: str) -> bool:
    return bool(in_force([payer])[payer])


def charged(payer: str, period: Period, unit: Unit = "microusd") -> int:
    """So far in this period, with the reservations of calls in flight. A tenant's id is its name as a payer."""
    return sum(_use(payer, period, unit))


def _use(payer: str, period: Period, unit: Unit) -> tuple[int, int]:
    """What is settled, and what is held."""
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT {_SUMS[unit]} FROM {Spend._meta.db_table} WHERE payer = %s AND day >= %s",
            [payer, span(period)[0].date().isoformat()],
        )
        settled, held = cursor.fetchone()
    return int(settled or 0), int(held or 0)
