from dataclasses import fields
from typing import Any

from django.db import models
from django.db.models.signals import post_delete
from django.dispatch import receiver
from django.utils import timezone

from runs.kernel.record import ledger
from runs.models.run import Run
from runs.models.tenant import Tenant

RECEIPT_FIELDS = tuple(field.name for field in fields(ledger.Receipt))


class Receipt(models.Model):
    """A stored `ledger.Receipt`. It is on disk, as `held`, before its request leaves."""

    run = models.ForeignKey(Run, models.CASCADE, db_index=False, db_constraint=False, related_name="receipts")
    attempt = models.PositiveIntegerField()
    agent_id = models.CharField(max_length=100)
    model = models.CharField(max_length=80)
    basis = models.CharField(max_length=16)
    reserved_tokens = models.PositiveBigIntegerField()
    charged_tokens = models.PositiveBigIntegerField()
    reserved_microusd = models.PositiveBigIntegerField(null=True)
    charged_microusd = models.PositiveBigIntegerField(null=True)
    prompt_tokens = models.PositiveBigIntegerField()
    completion_tokens = models.PositiveBigIntegerField()
    cache_read_tokens = models.PositiveBigIntegerField(default=0)
    cache_write_tokens = models.PositiveBigIntegerField(default=0)
    saved_microusd = models.BigIntegerField(default=0)
    day = models.DateField(null=True)  # On which it was reserved, in UTC. It counts toward that day's `Spend`.

    class Meta:
        ordering = ["attempt"]
        constraints = [models.UniqueConstraint(fields=["run", "attempt"], name="one_receipt_per_attempt")]

    def __str__(self) -> str:
        return f"attempt {self.attempt}"

    def load(self) -> ledger.Receipt:
        return ledger.Receipt(*(getattr(self, name) for name in RECEIPT_FIELDS))


class Spend(models.Model):
    """The sum of one day's receipts, drills apart, by which every budget is judged. It changes only in a transaction
    that writes those receipts, and it outlasts them when they are pruned."""

    payer = models.CharField(max_length=100)  # See `budgets.payer_of`.
    day = models.DateField()
    bundle = models.CharField(max_length=64)
    model = models.CharField(max_length=80)
    measured_microusd = models.BigIntegerField()
    upper_bound_microusd = models.BigIntegerField()
    held_microusd = models.BigIntegerField()
    settled_tokens = models.BigIntegerField()
    held_tokens = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["payer", "day", "bundle", "model"], name="one_spend_per_day")]

    def __str__(self) -> str:
        return f"{self.payer} on {self.day}"


class PlaceInLine(models.Model):
    """A call that waits for room in its payer's budgets. No later call may take the room that it needs."""

    id = models.CharField(primary_key=True, max_length=32)  # Ids sort by their time.
    payer = models.CharField(max_length=100)
    run_id = models.CharField(max_length=32)
    microusd = models.PositiveBigIntegerField()
    tokens = models.PositiveBigIntegerField()
    comparison = models.CharField(max_length=32, null=True)

    def __str__(self) -> str:
        return f"a call of run {self.run_id}"


@receiver(post_delete, sender=Tenant)
def _set_spend_aside(instance: Tenant, **_: Any) -> None:
    """A new tenant of the same name starts from nothing."""
    Spend.objects.filter(payer=instance.id).update(payer=f"{instance.id} (deleted {timezone.now():%F %T.%f})"[:100])
