"""Looking into a run's stored events: one step with its result, or all that mention some text."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from runs.access import not_found
from runs.kernel.record.ledger import Receipt
from runs.kernel.text import Json
from runs.models import Event, Run
from runs.timeline.fold import Timeline
from runs.timeline.wording import Words, describe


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
    timeline.extend(Event.objects.of_run(run).each())
    return timeline


def step_at(run: Run, seq: int) -> Step:
    events = Event.objects.of_run(run)
    if not (found := events.filter(seq=seq).page(1)):
        raise not_found("step")
    event, payload = found[0], json.loads(found[0].payload)
    later = events.filter(seq__gt=seq, agent_id=event.agent_id)
    if event.kind == "tool_call":
        found += later.filter(kind="tool_result", payload__startswith=f'{{"call":{payload["call"]},').page(1)
    elif event.kind == "model_call":
        ends = later.filter(kind__in=["model_result", "model_error"])
        found += ends.filter(payload__contains=f',"attempt":{payload["attempt"]},').page(1)
    whole = [json.loads(each.json()) for each in found]
    receipt = run.receipts.filter(attempt=payload["attempt"]).first() if "attempt" in payload else None
    fields = payload | whole[-1]["payload"]
    words = describe(event.kind, payload)
    return Step(
        seq,
        event.kind,
        event.agent_id,
        words,
        fields,
        len(found) > 1,
        receipt.load() if receipt else None,
        whole,
    )


def search(run: Run, text: str) -> list[int]:
    """The events whose kind, agent or any value holds the text, in any case."""
    wanted = text.casefold()
    return [
        event.seq
        for event in Event.objects.of_run(run).each()
        if any(wanted in value.casefold() for value in _texts([event.kind, event.agent_id, json.loads(event.payload)]))
    ]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _texts(member)
