from collections.abc import Iterator

from django.db import models

from runs.kernel.record import events
from runs.models.run import Run
from runs.models.session import Session


class EventQuerySet(models.QuerySet["Event"]):
    def of_run(self, run: Run) -> "EventQuerySet":
        """By the session's index, which is the only one that this busy table has."""
        rows = self.filter(session_id=run.session_id, seq__gt=run.after_seq, run_id=run.id).order_by("seq")
        return rows if run.last_seq is None else rows.filter(seq__lte=run.last_seq)

    def each(self, most: int | None = None) -> Iterator[events.Event]:
        """In order, and in the form that watchers get them."""
        rows = self.order_by("seq").values_list(*events.Event._fields)[:most]
        return map(events.Event._make, rows.iterator(chunk_size=100))

    def page(self, most: int, most_bytes: int = 4_000_000) -> list[events.Event]:
        page = []
        for event in self.each(most):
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

    objects = EventQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["session", "seq"], name="one_event_per_seq")]

    def __str__(self) -> str:
        return f"{self.seq} {self.kind}"
