from collections.abc import Iterator

from django.db import models
from django.db.models import OuterRef, Subquery
from django.db.models.functions import Left

from runs.kernel.record import events
from runs.models.run import Run
from runs.models.session import Session
from runs.models.transcript import TranscriptEntry


class EventQuerySet(models.QuerySet["Event"]):
    def of_run(self, run: Run) -> EventQuerySet:
        """By the session's index, which is the only one that this busy table has."""
        rows = self.filter(session_id=run.session_id, seq__gt=run.after_seq, run_id=run.id).order_by("seq")
        return rows if run.last_seq is None else rows.filter(seq__lte=run.last_seq)

    def each(self, most: int | None = None, *, most_output: int | None = None) -> Iterator[events.Event]:
        """In order, and in the form that watchers get them. A tool's output may be cut to `most_output` characters."""
        entry = TranscriptEntry.objects.filter(run_id=OuterRef("run_id"), number=OuterRef("entry"))
        output = Subquery(entry.values_list(Left("text", most_output) if most_output else "text"))
        rows = self.order_by("seq").values_list(*events.Event._fields, output)[:most]
        for *fields, payload, text in rows.iterator(chunk_size=100):
            yield events.Event._make([*fields, payload if text is None else events.with_output(payload, text)])

    def page(self, most: int, most_bytes: int = 4_000_000, *, most_output: int | None = None) -> list[events.Event]:
        page = []
        for event in self.each(most, most_output=most_output):
            page.append(event)
            if (most_bytes := most_bytes - len(event.payload)) <= 0:
                break
        return page


class Event(models.Model):
    session = models.ForeignKey(Session, models.CASCADE, db_index=False, db_constraint=False, related_name="events")
    seq = models.PositiveBigIntegerField()
    ts = models.FloatField()
    run = models.ForeignKey(Run, models.DO_NOTHING, db_index=False, db_constraint=False, related_name="+")
    agent_id = models.CharField(max_length=100)
    kind = models.CharField(max_length=32)
    payload = models.TextField()  # JSON.
    entry = models.PositiveIntegerField(null=True)  # The transcript's, if that holds the payload's `output`.

    objects = EventQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["session", "seq"], name="one_event_per_seq")]

    def __str__(self) -> str:
        return f"{self.seq} {self.kind}"
