"""Folds a run's steps, in order, into rows and lanes. A call and its result share one row.

A page counts steps on from the run's first `seq`. So a step's number is its event's `seq`, until the trace is full and
calls come from the transcript.
"""

import json
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from runs.kernel.record.events import Event
from runs.kernel.terms.terms import INVENTED_ROLE
from runs.kernel.text import Json
from runs.timeline.wording import Words, describe

_DECIDED_BY = {"error": ("guardrail", "model_error"), "killed": ("killed",), "limit": ("limit_exceeded",)}


def _decides(kind: str, payload: Json) -> bool:
    """Whether an agent, or the run, ends by this event."""
    match kind:
        case "guardrail":
            return bool(payload["action"] == "refused")
        case "limit_exceeded":
            return bool(payload["fatal"])
        case "model_error":
            return not payload["will_retry"]
    return kind == "killed"


@dataclass(slots=True, eq=False)
class Row:
    key: str
    seq: int  # Of the event that made it.
    kind: str
    lane: "Lane"
    words: Words
    start_ms: float
    duration_ms: float | None = None
    pending: bool = False
    result_seq: int | None = None
    nested: bool = False
    code: str | None = None
    reserved: int | None = None
    running_cost: int | None = None


@dataclass(slots=True)
class Lane:
    agent_id: str
    number: int
    bundle: str = ""
    task: str = ""
    depends_on: list[str] = field(default_factory=list)
    state: str = "waiting"  # Then "running", then its outcome.
    start_ms: float | None = None
    end_ms: float | None = None
    budget: Json = field(default_factory=dict)

    @property
    def took_ms(self) -> float:
        return self.end_ms - self.start_ms if self.end_ms and self.start_ms is not None else 0


@dataclass(frozen=True)
class Outline:
    """All but the rows, as of one moment. It is safe to hand to another thread."""

    seq: int
    started_at: float | None
    lanes: list[Lane]
    plan_reason: str | None
    retries: int
    deciding_step: int | None


class Timeline:
    def __init__(self, after_seq: int) -> None:
        self.seq = after_seq
        self.rows: list[Row] = []
        self.lanes: dict[str, Lane] = {}
        self.started_at: float | None = None
        self.private = self.ended = False
        self._open: dict[tuple[str, int | str], Row] = {}
        self._changes: list[tuple[int, Row]] = []
        self._plan_reason: str | None = None
        self._decided: list[Row] = []
        self._warned: int | None = None  # The latest step at which a guardrail spoke, and the agent went on.
        self._deciding_step: int | None = None
        self._cost = self._retries = 0

    def extend(self, events: Iterable[Event]) -> None:
        for event in events:
            self.seq += 1
            self.started_at = self.started_at or event.ts
            payload = json.loads(event.payload)
            self.private |= payload.get("private") is True
            row = self._row_for(event, payload)
            handler = getattr(self, f"_on_{event.kind}", None)
            if not (handler and handler(row, payload)):
                self._add(row)

    def changed_since(self, seq: int) -> list[Row]:
        start = bisect_right(self._changes, seq, key=lambda change: change[0])
        return list(dict.fromkeys(row for _, row in self._changes[start:]))

    def outline(self) -> Outline:
        lanes = [replace(lane) for lane in self.lanes.values()]
        return Outline(self.seq, self.started_at, lanes, self._plan_reason, self._retries, self._deciding_step)

    def _row_for(self, event: Event, payload: Json) -> Row:
        at_ms = (event.ts - (self.started_at or 0)) * 1000
        row = Row(str(self.seq), self.seq, event.kind, self._lane(event.agent_id), describe(event.kind, payload), at_ms)
        if _decides(event.kind, payload):
            self._decided.append(row)
        elif event.kind == "guardrail":
            self._warned = row.seq
        return row

    def _lane(self, agent_id: str) -> Lane:
        if agent_id not in self.lanes:
            self.lanes[agent_id] = Lane(agent_id, len(self.lanes))
        return self.lanes[agent_id]

    def _add(self, row: Row) -> None:
        self.rows.append(row)
        self._changes.append((self.seq, row))

    def _begin(self, row: Row, key: tuple[str, int | str]) -> None:
        row.pending, self._open[key] = True, row

    def _finish(self, call: Row, result: Row, words: Words) -> bool:
        call.pending, call.result_seq, call.words = False, result.seq, words
        call.duration_ms = result.start_ms - call.start_ms
        self._changes.append((self.seq, call))
        return True

    def _charge(self, row: Row, microusd: int | None) -> None:
        if microusd is not None:
            row.running_cost = self._cost = self._cost + microusd

    def _cut_off(self, end: Row, lane: Lane | None) -> None:
        for key, call in list(self._open.items()):
            if lane is None or call.lane is lane:
                del self._open[key]
                self._charge(call, call.reserved)
                self._finish(call, end, call.words._replace(detail=f"{call.words.detail} · no result".lstrip(" ·")))
                call.result_seq = None

    # One method for each kind that is more than a row of its own. True: the event adds no row.

    def _on_plan(self, row: Row, payload: Json) -> None:
        self._plan_reason = payload["reason"] if payload["agents"] else None
        for agent in payload["agents"]:
            lane = self._lane(agent["id"])
            lane.bundle, lane.task = agent.get("bundle") or INVENTED_ROLE, agent["task"]
            lane.depends_on = agent["depends_on"]

    def _on_agent_spawned(self, row: Row, payload: Json) -> None:
        lane = row.lane
        lane.bundle, lane.budget = payload["bundle"], payload["budget"]
        lane.state, lane.start_ms = "running", row.start_ms

    def _on_agent_finished(self, row: Row, payload: Json) -> bool:
        row.lane.state, row.lane.end_ms = payload["outcome"], row.start_ms
        self._cut_off(row, row.lane)
        return row.lane.number == 0  # The run's own ending follows, and says the same.

    def _on_approval_requested(self, row: Row, payload: Json) -> None:
        self._begin(row, ("approval", payload["id"]))

    def _on_approval_decided(self, row: Row, payload: Json) -> bool:
        asked = self._open.pop(("approval", payload["id"]), None)
        if asked is None:
            return False
        detail = " · ".join(filter(None, [asked.words.detail, row.words.detail]))
        return self._finish(asked, row, row.words._replace(detail=detail))

    def _on_model_call(self, row: Row, payload: Json) -> None:
        row.reserved = payload["reserved"]["microusd"]
        self._begin(row, ("model", payload["attempt"]))

    def _on_model_result(self, row: Row, payload: Json) -> bool:
        call = self._open.pop(("model", payload["attempt"]), None)
        self._charge(call or row, payload["receipt"]["charged"]["microusd"])
        return bool(call and self._finish(call, row, row.words))

    def _on_model_error(self, row: Row, payload: Json) -> bool:
        self._retries += payload["will_retry"]
        return self._on_model_result(row, payload)

    def _on_tool_call(self, row: Row, payload: Json) -> None:
        if (program := payload.get("inside")) is not None:
            row.nested = True
            if ("call", program) not in self._open:
                # A workflow's evaluation is recorded when it ends. Its row belongs above its calls.
                heading = Row(f"{row.seq}p", row.seq, "evaluation", row.lane, Words("Program"), row.start_ms)
                self._begin(heading, ("call", program))
                self._add(heading)
        if payload["tool"] == "run_python" and isinstance(payload["args"], dict):
            row.code = str(payload["args"].get("code", ""))
        self._begin(row, ("call", payload["call"]))

    def _on_tool_result(self, row: Row, payload: Json) -> bool:
        call = self._open.pop(("call", payload["call"]), None)
        if call is None or payload["ok"]:
            return bool(call and self._finish(call, row, call.words))
        asked, failure = call.words.detail, row.words.detail
        return self._finish(
            call, row, row.words._replace(detail=failure if asked in failure else f"{asked} · {failure}")
        )

    def _on_evaluation(self, row: Row, payload: Json) -> bool:
        call = self._open.get(("call", payload["call"]))
        if call and call.kind == "tool_call":
            return True  # run_python: its own result follows.
        (call or row).code = payload["source"]
        if call is None:
            row.duration_ms = payload["latency_ms"]
            row.start_ms = max(0, row.start_ms - payload["latency_ms"])
            return False
        return self._finish(self._open.pop(("call", payload["call"])), row, row.words)

    def _on_assistant_message(self, row: Row, payload: Json) -> None:
        self._deciding_step = self._warned or row.seq

    def _on_run_error(self, row: Row, payload: Json) -> None:
        kinds, agent = _DECIDED_BY.get(payload["stopped"], ()), payload.get("agent")
        steps = [each.seq for each in self._decided if each.kind in kinds and agent in (None, each.lane.agent_id)]
        self._deciding_step = steps[-1] if steps else row.seq

    def _on_run_stopped(self, row: Row, payload: Json) -> None:
        self.ended = True
        self._cut_off(row, None)
        for lane in self.lanes.values():
            if lane.state in ("waiting", "running"):  # Its own last event did not fit the trace.
                lane.state, lane.end_ms = payload["outcome"] if lane.number == 0 else "ended", row.start_ms
