"""What waits to be sent out of Planter. Each row is stored in the transaction of its cause."""

from datetime import timedelta

from django.db import models, transaction
from django.utils import timezone

from runs.models.fields import JsonText, new_id

MOST_TRIES = 84  # With `pause_after`, about three days.
LONGEST_PAUSE = timedelta(hours=1)
RECEIVER_REMOVED = "The receiver has been removed."


def pause_after(tries: int) -> timedelta:
    return min(LONGEST_PAUSE, timedelta(seconds=2 ** min(tries - 1, 20)))


class OutboxQuerySet[Row: Outgoing](models.QuerySet[Row]):
    def due(self) -> OutboxQuerySet[Row]:
        return self.filter(due_at__lte=timezone.now()).order_by("due_at")

    def take(self, most: int, seconds: float) -> list[Row]:
        """No other process gets these rows for so many seconds. If this one dies, they fall due again."""
        with transaction.atomic():
            rows = list(self.due().select_for_update(skip_locked=True)[:most])
            taken = self.filter(pk__in=[row.pk for row in rows])
            taken.update(due_at=timezone.now() + timedelta(seconds=seconds), tries=models.F("tries") + 1)
        for row in rows:
            row.tries += 1
        return rows


class Outgoing(models.Model):
    due_at = models.DateTimeField(null=True)  # Of the next try.
    tries = models.PositiveIntegerField(default=0)

    class Meta:
        abstract = True


class Notice(Outgoing):
    """One notice for one receiver. Once it has no `due_at`, it was either delivered or given up."""

    id = models.CharField(primary_key=True, max_length=32, default=new_id, editable=False)
    receiver = models.CharField(max_length=64)  # Its name in the host document, where each try finds its address.
    cause = models.CharField(max_length=200)  # A receiver hears of each cause once.
    type = models.CharField(max_length=32)
    created_at = models.DateTimeField(default=timezone.now)
    delivered_at = models.DateTimeField(null=True)
    result = models.CharField(max_length=300, blank=True)  # Of the latest try, in words.
    data = JsonText()

    objects = OutboxQuerySet["Notice"].as_manager()

    class Meta:
        ordering = ["-id"]
        indexes = [
            models.Index(fields=["receiver", "due_at"], condition=models.Q(due_at__isnull=False), name="due_notices")
        ]
        constraints = [models.UniqueConstraint(fields=["receiver", "cause"], name="one_notice_per_cause")]

    def __str__(self) -> str:
        return f"{self.type} for {self.receiver}"


class PendingTrace(Outgoing):
    """A run whose trace is still to be sent. It has no `due_at` while the run is live."""

    run_id = models.CharField(primary_key=True, max_length=32)
    traceparent = models.CharField(max_length=200, null=True)

    objects = OutboxQuerySet["PendingTrace"].as_manager()

    class Meta:
        indexes = [models.Index(fields=["due_at"], name="due_traces")]

    def __str__(self) -> str:
        return f"the trace of run {self.run_id}"
