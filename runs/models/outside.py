"""Runs of agents that call the gateway."""

from django.db import models

from runs.models.fields import JsonText
from runs.models.run import Run

IDLE = "idle"  # The `runner` of such a run between two calls, when no process hosts it.


class OutsideRun(models.Model):
    run = models.OneToOneField(Run, models.CASCADE, db_constraint=False, related_name="outside")
    label = models.CharField(max_length=200)  # Its name, or else its client's.
    name_key = models.CharField(max_length=32, null=True)  # A fingerprint of its API key's id and its name.
    heard_at = models.DateTimeField()
    standing = JsonText(null=True)  # A `scribe.Standing`, once it has been idle.

    class Meta:
        indexes = [
            models.Index(fields=["name_key", "id"], condition=models.Q(name_key__isnull=False), name="named_runs")
        ]

    def __str__(self) -> str:
        return self.label


class ReplyMark(models.Model):
    """A stored `marks.Mark`, under one of its keys."""

    run = models.ForeignKey(Run, models.CASCADE, db_constraint=False, related_name="+")
    key = models.CharField(max_length=32)
    followed = models.BooleanField(default=False)  # A request has gone on from it.
    mark = JsonText()

    class Meta:
        indexes = [models.Index(fields=["key", "followed", "-id"], name="marks_by_key")]

    def __str__(self) -> str:
        return self.key
