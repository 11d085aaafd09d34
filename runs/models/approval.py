from django.db import models

from runs.kernel.record import past
from runs.models.fields import JsonText
from runs.models.run import Run


class ApprovalQuerySet(models.QuerySet["Approval"]):
    def open(self) -> ApprovalQuerySet:
        return self.filter(allow=None, run__ended_at=None)

    def decisions(self) -> list[past.Decision]:
        decided = self.exclude(allow=None).order_by("decided_at")
        return [past.Decision(*row) for row in decided.values_list("id", "allow", "by", "note", "for_run", "tool")]


class Approval(models.Model):
    """A call that a run has asked a person about. It is decided once."""

    id = models.CharField(primary_key=True, max_length=32)
    run = models.ForeignKey(Run, models.CASCADE, db_constraint=False, related_name="approvals")
    agent_id = models.CharField(max_length=100)
    tool = models.CharField(max_length=64)
    asked_at = models.DateTimeField()
    allow = models.BooleanField(null=True)
    for_run = models.BooleanField(default=False)
    by = models.CharField(max_length=200, blank=True)
    note = models.TextField(blank=True)
    decided_at = models.DateTimeField(null=True)
    args = JsonText()
    diff = models.TextField(null=True)

    objects = ApprovalQuerySet.as_manager()

    class Meta:
        ordering = ["asked_at"]

    def __str__(self) -> str:
        return f"{self.tool} {self.id[:8]}"
