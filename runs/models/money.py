from dataclasses import fields

from django.db import models

from runs.kernel.record import ledger
from runs.models.run import Run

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

    class Meta:
        ordering = ["attempt"]
        constraints = [models.UniqueConstraint(fields=["run", "attempt"], name="one_receipt_per_attempt")]

    def __str__(self) -> str:
        return f"attempt {self.attempt}"

    def load(self) -> ledger.Receipt:
        return ledger.Receipt(*(getattr(self, name) for name in RECEIPT_FIELDS))


class Allowance(models.Model):
    """What has been used, in one period, of a budget or quota that many runs or requests share."""

    key = models.CharField(primary_key=True, max_length=200)
    used = models.BigIntegerField(default=0)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.key
