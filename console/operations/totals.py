"""Sums over every run that has ever ended. They never fall: what is pruned is carried forward."""

import time
from collections import Counter

from django.db.models import Count, F, Sum

from runs.models import PrunedTotal, Run
from runs.models.fields import id_floor
from runs.models.run import RunQuerySet

Totals = Counter[str]  # By "outcome:NAME", "cause:NAME" and "withheld".
SETTLING_SECONDS = 300  # A run's id is made a little before its row, and by another machine's clock.


def carry_forward(runs: RunQuerySet) -> None:
    """In the transaction that deletes these runs."""
    for name, amount in sorted(_sum(runs).items()):
        PrunedTotal.objects.get_or_create(name=name)
        PrunedTotal.objects.filter(name=name).update(amount=F("amount") + amount)


class RunningTotals:
    """Remembers the sum of the runs that can no longer change, so that only recent ones are read. For one thread."""

    def __init__(self) -> None:
        self._start_from(Totals())

    def current(self) -> Totals:
        while True:
            totals = self._add_recent()
            if (carried := _carried()) == self._carried:
                return totals
            self._start_from(carried)  # A prune has moved runs from one sum to the other.

    def _start_from(self, carried: Totals) -> None:
        self._carried, self._settled, self._below = carried, carried, ""

    def _add_recent(self) -> Totals:
        oldest_live = Run.objects.live().order_by("id").values_list("id", flat=True)[:1]
        below = max(self._below, min([id_floor(time.time() - SETTLING_SECONDS), *oldest_live]))
        self._settled = self._settled + _sum(Run.objects.filter(id__gte=self._below, id__lt=below))
        self._below = below
        return self._settled + _sum(Run.objects.filter(id__gte=below))


def _carried() -> Totals:
    return Totals(dict(PrunedTotal.objects.values_list("name", "amount")))


def _sum(runs: RunQuerySet) -> Totals:
    groups = runs.filter(ended_at__isnull=False).values_list("outcome", "cause").order_by()
    totals = Totals()
    for outcome, cause, count, withheld in groups.annotate(n=Count("id"), held=Sum("withheld")):
        totals.update({f"outcome:{outcome}": count, f"cause:{cause}": count if cause else 0, "withheld": withheld or 0})
    return +totals
