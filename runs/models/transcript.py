from django.db import models

from runs.kernel.record import transcript
from runs.models.fields import JsonText
from runs.models.run import Run


class EntryQuerySet(models.QuerySet["TranscriptEntry"]):
    def loaded(self) -> list[transcript.Entry]:
        return [transcript.Entry._make(row) for row in self.values_list(*transcript.Entry._fields)]


class TranscriptEntry(models.Model):
    """A stored `transcript.Entry`. None is ever changed."""

    # The text is last: SQLite reads a row from its start, and most queries need none of it.
    run = models.ForeignKey(Run, models.CASCADE, db_index=False, db_constraint=False, related_name="entries")
    number = models.PositiveIntegerField()
    branch = models.TextField()
    position = models.PositiveIntegerField()
    kind = models.CharField(max_length=16)
    data = JsonText()
    text = models.TextField()

    objects = EntryQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "number"], name="one_entry_per_number")]

    def __str__(self) -> str:
        return f"{self.number} {self.kind}"
