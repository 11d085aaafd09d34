"""Reading a run's record: its events with every call, and the transcript that a run or a page starts from."""

import heapq
import json
from collections.abc import Iterator, Sequence
from itertools import batched

from django.db.models import Case, F, Q, TextField, Value, When
from django.db.models.functions import Left

from runs.kernel.record.conversation import Conversation, is_out_of_view
from runs.kernel.record.events import Event, with_output
from runs.kernel.record.past import Past, Pause
from runs.kernel.record.transcript import ROOT, UNTRACED, Entry
from runs.models import Event as StoredEvent
from runs.models import Run, TranscriptEntry
from runs.models.transcript import EntryQuerySet

_PAGE = 500
_UNTRACED_PAGE = 100


def steps_of(run: Run, *, most_output: int | None = None) -> Iterator[Event]:
    """Its events in order, and among them those of the calls for which its trace had no room.

    They are read a page at a time, so that a caller may take them on any thread, and as slowly as it likes.
    """
    traced, seq = StoredEvent.objects.of_run(run), run.after_seq
    untraced = Untraced(run.id, most_output)
    while True:
        # In this order: whatever came before an event that has been read is stored too.
        page = traced.filter(seq__gt=seq).page(_PAGE, most_output=most_output)
        yield from untraced.merged_with(page, seq)
        if not page:
            return
        seq = page[-1].seq


def whole_event(run: Run, event: Event) -> Event:
    """One that `steps_of` gave with its output cut."""
    if event.kind != "tool_result":
        return event
    if event.seq:
        return StoredEvent.objects.of_run(run).filter(seq=event.seq).page(1)[0]
    return next(each for each in steps_of(run) if each[:-1] == event[:-1] and _call_in(each) == _call_in(event))


def _call_in(event: Event) -> int:
    return int(json.loads(event.payload)["call"])


class Untraced:
    """A cursor over the events of a run that are in its transcript alone."""

    def __init__(self, run_id: str, most_output: int | None = None) -> None:
        self._entries = TranscriptEntry.objects.filter(run_id=run_id).order_by("number")
        self._most_output, self._number = most_output, 0

    def merged_with(self, traced: Sequence[Event], seq: int) -> Iterator[Event]:
        """The next traced events, which follow `seq`, with those that come before, among and straight after them."""
        among = self._up_to(traced[-1].seq if traced else seq)
        merged = heapq.merge(((event.seq, 0, event) for event in traced), among, key=lambda step: step[:2])
        return (event for _, _, event in merged)

    def _up_to(self, seq: int) -> Iterator[tuple[int, int, Event]]:
        while page := self._entries.filter(branch=UNTRACED, number__gt=self._number)[:_UNTRACED_PAGE].loaded():
            results = self._entries.filter(number__in=[entry.data["entry"] for entry in page])
            outputs = dict(
                results.values_list("number", Left("text", self._most_output) if self._most_output else "text")
            )
            for entry in page:
                data = entry.data
                if data["after"] > seq:
                    return
                self._number = entry.number
                payload = with_output(entry.text, outputs[data["entry"]]) if data["entry"] else entry.text
                yield data["after"], 1, Event(0, data["ts"], entry.run_id, data["agent_id"], data["kind"], payload)


def past_of(run_id: str) -> Past:
    """All that a run needs to go on from where its session, its job or it itself had got to."""
    run = Run.objects.only("session", "job", "pause", "continues").get(id=run_id)
    of_job = Q(run__job=run.job)
    history = _in_view(_conversation_of(run).exclude(of_job))
    if not (run.continues or run.pause):
        return Past(history)
    parts = Run.objects.filter(session=run.session_id, job=run.job).order_by("after_seq").values_list("id", flat=True)
    job = [*_own_entries(part, with_untraced=part == run_id) for part in parts]
    if not run.pause:
        return Past(history, job)
    receipts = [receipt.load() for receipt in run.receipts.all()]
    return Past(history, job, Pause.from_json(run.pause), receipts, run.approvals.all().decisions())


def conversation_at(run: Run, branch: str, position: int) -> Conversation:
    """As the model was sent it by the call that the run made there."""
    if branch == ROOT:
        entries = _conversation_of(run)
    else:
        entries = TranscriptEntry.objects.filter(run__session=run.session_id, run__job=run.job, branch=branch)
    return Conversation(_in_view(entries.filter(position__lt=position)))


def _own_entries(run_id: str, *, with_untraced: bool) -> list[Entry]:
    """A run numbers its entries through, so one that goes on needs to see them all."""
    entries = TranscriptEntry.objects.filter(run_id=run_id).order_by("number")
    return (entries if with_untraced else entries.exclude(branch=UNTRACED)).loaded()


def _conversation_of(run: Run) -> EntryQuerySet:
    return TranscriptEntry.objects.filter(run__session=run.session_id, branch=ROOT)


def _in_view(entries: EntryQuerySet) -> list[Entry]:
    """In order. The results that a trim has removed come without their text, which is most of a long session."""
    lean = Case(When(kind="result", then=Value("")), default=F("text"), output_field=TextField())
    rows = entries.order_by("position").values_list("run_id", "number", "branch", "position", "kind", lean, "data")
    loaded = list(map(Entry._make, rows))
    removed, before = is_out_of_view(entry.data for entry in loaded if entry.kind == "trim")
    wanted = [e.position for e in loaded if e.kind == "result" and e.position >= before and e.position not in removed]
    texts: dict[int, str] = {}
    for positions in batched(wanted, _PAGE, strict=False):
        texts |= entries.filter(position__in=positions).values_list("position", "text")
    return [entry._replace(text=texts[entry.position]) if entry.position in texts else entry for entry in loaded]
