"""Folds a run's steps, in order, into rows and lanes. A call and its result share one row.

A page counts steps on from the run's first `seq`. So a step's number is its event's `seq`, until the trace is full and
calls come from the transcript.
"""

import json
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace

from runs.kernel.record.events import Event
from runs.kernel.terms.terms import INVENTED_ROLE
from runs.kernel.text import Json
from runs.timeline.wording import Words, describe_on_a_page, is_summary

LONGEST_DRAWN_WAIT_MS = 1000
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
    lane: Lane
    words: Words
    start_ms: float
    duration_ms: float | None = None
    left_out_ms: float = 0  # The part of its duration that the time axis skips.
    pending: bool = False
    result_seq: int | None = None
    nested: bool = False
    code: str | None = None
    attempt: int | None = None  # These four are of a model call.
    step: Hashable = None
    microusd: int | None = None  # What is reserved, until it has settled.
    running_cost: int | None = None


@dataclass(slots=True)
class Lane:
    agent_id: str
    number: int
    bundle: str = ""
    task: str = ""
    depends_on: list[str] = field(default_factory=list)
    state: str = "planned"  # Then "running", then its outcome.
    start_ms: float | None = None
    end_ms: float | None = None
    budget: Json = field(default_factory=dict)
    steps: int = 0

    @property
    def took_ms(self) -> float:
        return self.end_ms - self.start_ms if self.end_ms and self.start_ms is not None else 0


def _step_of(lane: Lane, model_call: Json) -> Hashable:
    """The same for every attempt at one step. A summary is no step."""
    if model_call["step"]:
        return lane.agent_id, model_call["step"]
    if "branch" not in model_call:  # Of a run that 0.1 stored.
        return int(model_call["attempt"])
    return None if is_summary(model_call) else (model_call["branch"], model_call["position"])


def _unfinished(call: Row) -> Words:
    title, detail, tone = call.words
    if call.kind == "approval_requested":
        return Words("Never decided", f"{title.rpartition(' ')[2]} {detail}", "quiet")
    if call.kind == "waiting_for_room":
        return Words("Waited for room, and got none", detail, tone)
    return Words(title, f"{detail} · no result".lstrip(" ·"), tone)


@dataclass(frozen=True)
class Outline:
    """All but the rows, as of one moment. It is safe to hand to another thread."""

    seq: int
    started_at: float | None
    lanes: list[Lane]
    plan_reason: str | None
    deciding_step: int | None
    awaits_a_person: bool


class Timeline:
    def __init__(self, after_seq: int) -> None:
        self.seq = after_seq
        self.rows: list[Row] = []
        self.lanes: dict[str, Lane] = {}
        self.started_at: float | None = None
        self.left_out_ms = 0.0  # Of waits for a person, which would squeeze all the work into a sliver of the axis.
        self.private = False
        self.ended = False
        self.charges: dict[int, int | None] = {}  # By attempt, from receipts: a call that is cut off has no result.
        self._last_ts = 0.0
        self._open: dict[tuple[str, int | str], Row] = {}
        self._changes: list[tuple[int, Row]] = []
        self._plan_reason: str | None = None
        self._decided: list[Row] = []
        self._warned: int | None = None  # The latest step at which a guardrail spoke, and the agent went on.
        self._deciding_step: int | None = None
        self._cost = 0
        self._untotalled: deque[Row] = deque()  # Model calls, from the first that has not settled.
        self._steps: set[Hashable] = set()
        self._waiting_for_room: dict[str, deque[int]] = defaultdict(deque)  # By agent.

    def extend(self, events: Iterable[Event]) -> None:
        for event in events:
            self.seq += 1
            self.started_at = self.started_at or event.ts
            self._shorten_wait(event.ts)
            payload = json.loads(event.payload)
            self.private |= payload.get("private") is True
            row = self._row_for(event, payload)
            handler = getattr(self, f"_on_{event.kind}", None)
            if not (handler and handler(row, payload)):
                self._add(row)
            self._total_up()

    def changed_since(self, seq: int) -> list[Row]:
        start = bisect_right(self._changes, seq, key=lambda change: change[0])
        return list(dict.fromkeys(row for _, row in self._changes[start:]))

    def outline(self) -> Outline:
        lanes = [replace(lane) for lane in self.lanes.values()]
        return Outline(self.seq, self.started_at, lanes, self._plan_reason, self._deciding_step, self._awaits_a_person)

    @property
    def axis_zero(self) -> float:
        """The moment from which the time axis counts."""
        return (self.started_at or 0) + self.left_out_ms / 1000

    @property
    def _awaits_a_person(self) -> bool:
        return any(kind == "approval" for kind, _ in self._open)

    def _shorten_wait(self, ts: float) -> None:
        """Only if nothing else was under way. A program that is open may be what waits."""
        excess = (ts - self._last_ts) * 1000 - LONGEST_DRAWN_WAIT_MS
        self._last_ts = ts
        if excess <= 0 or not self._awaits_a_person:
            return
        if all(row.kind in ("approval_requested", "evaluation") or row.code for row in self._open.values()):
            self.left_out_ms += excess
            for row in self._open.values():
                row.left_out_ms += excess

    def _row_for(self, event: Event, payload: Json) -> Row:
        at_ms = (event.ts - self.axis_zero) * 1000
        words = describe_on_a_page(event.kind, payload)
        row = Row(str(self.seq), self.seq, event.kind, self._lane(event.agent_id), words, at_ms)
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
        row.pending = True
        self._open[key] = row

    def _finish(self, call: Row, result: Row, words: Words) -> bool:
        call.pending = False
        call.result_seq = result.seq
        call.words = words
        call.duration_ms = result.start_ms - call.start_ms + call.left_out_ms
        self._changes.append((self.seq, call))
        return True

    def _total_up(self) -> None:
        """A call gets its total once all above it have settled, so that the column only rises."""
        while self._untotalled and not self._untotalled[0].pending:
            row = self._untotalled.popleft()
            if row.microusd is not None:
                self._cost += row.microusd
                row.running_cost = self._cost
                self._changes.append((self.seq, row))

    def _count_step(self, row: Row) -> None:
        if row.step is not None and row.step not in self._steps:
            self._steps.add(row.step)
            row.lane.steps += 1

    def _take_step_back(self, row: Row) -> None:
        if row.step in self._steps:
            self._steps.remove(row.step)
            row.lane.steps -= 1

    def _cut_off(self, end: Row, lane: Lane | None) -> None:
        for key, call in list(self._open.items()):
            if lane is None or call.lane is lane:
                del self._open[key]
                if call.attempt is not None:
                    call.microusd = self.charges.get(call.attempt, call.microusd)
                self._finish(call, end, _unfinished(call))
                call.result_seq = None

    # One method for each kind that is more than a row of its own. True: the event adds no row.

    def _on_plan(self, row: Row, payload: Json) -> None:
        self._plan_reason = payload["reason"] if payload["agents"] else None
        for agent in payload["agents"]:
            lane = self._lane(agent["id"])
            lane.bundle = agent.get("bundle") or INVENTED_ROLE
            lane.task = agent["task"]
            lane.depends_on = agent["depends_on"]

    def _on_agent_spawned(self, row: Row, payload: Json) -> None:
        lane = row.lane
        lane.bundle = payload["bundle"]
        lane.budget = payload["budget"]
        lane.state = "running"
        lane.start_ms = row.start_ms

    def _on_agent_finished(self, row: Row, payload: Json) -> bool:
        row.lane.state = "partial" if payload.get("partial") else payload["outcome"]
        row.lane.end_ms = row.start_ms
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
        waits = self._waiting_for_room[row.lane.agent_id]
        if waits and (wait := self._open.pop(("room", waits.popleft()), None)):
            self._finish(wait, row, wait.words._replace(title="Waited for room"))
            wait.result_seq = None
        row.attempt = payload["attempt"]
        row.microusd = payload["reserved"]["microusd"]
        row.step = _step_of(row.lane, payload)
        self._count_step(row)
        self._untotalled.append(row)
        self._begin(row, ("model", payload["attempt"]))

    def _on_waiting_for_room(self, row: Row, payload: Json) -> None:
        self._waiting_for_room[row.lane.agent_id].append(row.seq)
        self._begin(row, ("room", row.seq))

    def _on_model_result(self, row: Row, payload: Json) -> bool:
        call = self._open.pop(("model", payload["attempt"]), None)
        (call or row).microusd = payload["receipt"]["charged"]["microusd"]
        if call is None:
            self._untotalled.append(row)
            return False
        is_result = row.kind == "model_result"
        return self._finish(call, row, row.words._replace(title=call.words.title) if is_result else row.words)

    def _on_model_error(self, row: Row, payload: Json) -> bool:
        if call := self._open.get(("model", payload["attempt"])):
            was_never_made = payload["receipt"]["basis"] == "free" and not payload["will_retry"]
            if was_never_made or (payload["will_retry"] and call.step == call.attempt):
                self._take_step_back(call)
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
        if call is None or row.words.tone == "plain":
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
            if lane.state in ("planned", "running"):  # Its own last event did not fit the trace.
                lane.state = payload["outcome"] if lane.number == 0 else "ended"
                lane.end_ms = row.start_ms
