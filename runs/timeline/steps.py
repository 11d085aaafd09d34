"""Looking into a run's stored events: one step with its result, or all that mention some text."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from runs.access import not_found
from runs.kernel.record.ledger import Receipt
from runs.kernel.text import Json
from runs.models import Run
from runs.record import steps_of, whole_event
from runs.timeline.fold import Timeline
from runs.timeline.wording import Words, describe

SHOWN_OUTPUT = 400  # Characters of a tool's output that a row can use.


@dataclass(frozen=True)
class Step:
    seq: int
    kind: str
    agent_id: str
    words: Words
    fields: Json  # Its payload, with that of its result.
    has_result: bool
    receipt: Receipt | None
    events: list[Json]


def load_timeline(run: Run) -> Timeline:
    timeline = Timeline(run.after_seq)
    timeline.extend(steps_of(run, most_output=SHOWN_OUTPUT))
    return timeline


def step_at(run: Run, seq: int) -> Step:
    steps, timeline = list(steps_of(run, most_output=SHOWN_OUTPUT)), Timeline(run.after_seq)
    if not run.after_seq < seq <= run.after_seq + len(steps):
        raise not_found("step")
    timeline.extend(steps)
    event = steps[seq - run.after_seq - 1]
    found, payload = [event], json.loads(event.payload)
    row = next((row for row in timeline.rows if row.key == str(seq)), None)
    if row and row.result_seq:
        found.append(steps[row.result_seq - run.after_seq - 1])
    whole = [json.loads(whole_event(run, each).json()) for each in found]
    receipt = run.receipts.filter(attempt=payload["attempt"]).first() if "attempt" in payload else None
    fields = payload | whole[-1]["payload"]
    words = describe(event.kind, payload)
    loaded = receipt.load() if receipt else None
    return Step(seq, event.kind, event.agent_id, words, fields, len(found) > 1, loaded, whole)


def search(run: Run, text: str) -> list[int]:
    """The steps whose kind, agent or any value holds the text, in any case."""
    wanted = text.casefold()
    return [
        seq
        for seq, event in enumerate(steps_of(run), run.after_seq + 1)
        if any(wanted in value.casefold() for value in _texts([event.kind, event.agent_id, json.loads(event.payload)]))
    ]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _texts(member)
