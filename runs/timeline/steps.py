"""Looking into a run's stored events: one step with its result, or all that mention some text."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from runs.kernel.record.events import Event
from runs.kernel.record.ledger import Receipt
from runs.kernel.text import Json
from runs.models import Run
from runs.record import steps_of, whole_event
from runs.timeline.fold import Timeline
from runs.timeline.wording import Words, describe_on_a_page

SHOWN_OUTPUT = 400  # Characters of a tool's output that a row can use.


@dataclass(frozen=True)
class Step:
    seq: int
    kind: str
    agent_id: str
    words: Words
    fields: Json  # Its payload, with that of its result.
    is_pending: bool
    receipt: Receipt | None
    events: list[Json]


def charges_of(run: Run) -> dict[int, int | None]:
    return dict(run.receipts.values_list("attempt", "charged_microusd"))


def load_timeline(run: Run) -> Timeline:
    return _folded(run, list(steps_of(run, most_output=SHOWN_OUTPUT)))


def _folded(run: Run, steps: list[Event]) -> Timeline:
    timeline = Timeline(run.after_seq)
    timeline.charges = charges_of(run)  # After the steps, so that every call which they cut off has settled.
    timeline.extend(steps)
    return timeline


def step_at(run: Run, seq: int) -> Step | None:
    steps = list(steps_of(run, most_output=SHOWN_OUTPUT))
    if not run.after_seq < seq <= run.after_seq + len(steps):
        return None
    timeline = _folded(run, steps)
    event = steps[seq - run.after_seq - 1]
    found, payload = [event], json.loads(event.payload)
    row = next((row for row in timeline.rows if row.key == str(seq)), None)
    if row and row.result_seq:
        found.append(steps[row.result_seq - run.after_seq - 1])
    whole = [json.loads(whole_event(run, each).json()) for each in found]
    receipt = run.receipts.filter(attempt=payload["attempt"]).first() if "attempt" in payload else None
    fields = payload | whole[-1]["payload"]
    words = row.words if row else describe_on_a_page(event.kind, payload)
    loaded = receipt.load() if receipt else None
    return Step(seq, event.kind, event.agent_id, words, fields, bool(row and row.pending), loaded, whole)


def search(run: Run, text: str) -> list[int]:
    """The steps whose row, kind, agent or any value holds the text, in any case."""
    wanted, found = text.casefold(), set()
    timeline = Timeline(run.after_seq)
    for event in steps_of(run):
        timeline.extend([event])
        if any(wanted in value.casefold() for value in _texts([event.kind, event.agent_id, json.loads(event.payload)])):
            found.add(timeline.seq)
    for row in timeline.rows:
        if wanted in f"{row.words.title} {row.words.detail}".casefold():
            found.add(row.result_seq or row.seq)
    return sorted(found)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _texts(member)
