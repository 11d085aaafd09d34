"""Numbers a run's events and holds them to the event limits.

Under the normal policy, what does not fit is counted and dropped, and there is always room to say so and to end. A
dropped event of a call goes to the transcript, so that the run view still shows every call. Under the private policy
nothing is dropped: a full trace is reported, and ends the run.
"""

import json
import time
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from runs.kernel.limits.meters import Meters
from runs.kernel.record.clip import clip
from runs.kernel.record.events import ENVELOPE_BYTES, OF_CALLS, ROUTINE, Event, Slim
from runs.kernel.record.transcript import UNTRACED, Transcript
from runs.kernel.text import Json, byte_size, encode

_HELD_BACK = 2  # events_dropped and run_stopped
_SHORT_OUTPUT = 200  # Characters. A reference would save nothing.


class _Room(NamedTuple):
    events: int
    size: int


class Trace:
    def __init__(
        self,
        transcript: Transcript,
        last_seq: int,
        meters: Meters,
        store: Callable[[Event, Slim | None], None],
        scrub: Callable[[str], str] = str,
        private: bool = False,
    ) -> None:
        self.private = private
        self.seq = last_seq
        self.count = self.size = 0
        self.dropped: Counter[str] = Counter()
        self._transcript, self._meters, self._store, self._scrub = transcript, meters, store, scrub
        self._dropped_size = 0
        self._max_payload = meters.limits["event_payload_bytes"] or 0
        self._max_count = meters.limits["normal_event_count"] or 0
        self._max_size = meters.limits["normal_event_bytes"] or 0
        self._room = _Room(
            self._max_count - _HELD_BACK, self._max_size - _HELD_BACK * (self._max_payload + ENVELOPE_BYTES)
        )
        self._routine_room = _Room(self._room.events * 7 // 8, self._room.size * 7 // 8)

    def record(
        self, agent_id: str, kind: str, payload: Mapping[str, Any], *, entry: int | None = None, writes: bool = False
    ) -> str | None:
        """Store or drop the event. If it overfills a private trace, return that limit's name.

        `entry` is the number of the transcript's entry that holds the payload's `output`.
        """
        if self._transcript.is_sealed:
            return None
        encoded, size, is_whole = self._encode(payload)
        slim = self._without_output(payload, entry) if entry and is_whole else None
        if self.private or not self.count or self._has_room(size, is_routine=kind in ROUTINE and not writes):
            self._append(agent_id, kind, encoded, size, slim)
            return self._overfilled() if self.private else None
        self.dropped[kind] += 1
        self._dropped_size += size
        if kind in OF_CALLS:
            about = {"after": self.seq, "ts": _now(), "agent_id": agent_id, "kind": kind, "entry": slim and slim.entry}
            self._transcript.add(UNTRACED, "event", slim.payload if slim else encoded, about)
        return None

    def close(self, agent_id: str, payload: Json) -> None:
        if self.dropped:
            dropped = {"count": self.dropped.total(), "by_kind": dict(self.dropped)}
            self._append(agent_id, "events_dropped", *self._encode(dropped)[:2])
        self._append(agent_id, "run_stopped", *self._encode(payload)[:2])
        self._meters.note("normal_event_count", self.count + self.dropped.total())
        self._meters.note("normal_event_bytes", self.size + self._dropped_size)

    def scrubbed(self, value: Any) -> Any:
        return json.loads(self._scrub(encode(value).decode()))

    def standing(self) -> Json:
        """What `go_on_from` takes."""
        used = {"count": self.count, "size": self.size, "dropped": self.dropped, "dropped_size": self._dropped_size}
        return {"seq": self.seq, "private": self.private} | used

    def go_on_from(
        self, seq: int, private: bool, count: int, size: int, dropped: Mapping[str, int], dropped_size: int = 0
    ) -> None:
        self.seq, self.private = seq, private
        self.count, self.size = count, size
        self.dropped, self._dropped_size = Counter(dropped), dropped_size

    def _encode(self, payload: Mapping[str, Any]) -> tuple[str, int, bool]:
        """As JSON; its size as an event; and whether it is whole."""
        encoded = self._scrub(encode(payload).decode())
        size = byte_size(encoded)
        self._meters.note("event_payload_bytes", size)
        if size <= self._max_payload:
            return encoded, size + ENVELOPE_BYTES, True
        # From the scrubbed text, or a cut could leave the first half of a secret.
        encoded = encode(clip(json.loads(encoded), size, self._max_payload)).decode()
        return encoded, byte_size(encoded) + ENVELOPE_BYTES, False

    def _without_output(self, payload: Mapping[str, Any], entry: int) -> Slim | None:
        if len(payload["output"]) <= _SHORT_OUTPUT:
            return None
        rest = dict(payload)
        del rest["output"]
        return Slim(self._scrub(encode(rest).decode()), entry)

    def _has_room(self, size: int, *, is_routine: bool) -> bool:
        if is_routine and self.dropped:  # A small one might fit, but as a result without its call it would mislead.
            return False
        room = self._routine_room if is_routine else self._room
        return self.count < room.events and self.size + size <= room.size

    def _overfilled(self) -> str | None:
        if self.count > self._max_count:
            return "normal_event_count"
        return "normal_event_bytes" if self.size > self._max_size else None

    def _append(self, agent_id: str, kind: str, encoded: str, size: int, slim: Slim | None = None) -> None:
        self.seq += 1
        self.count += 1
        self.size += size
        self._store(Event(self.seq, _now(), self._transcript.run_id, agent_id, kind, encoded), slim)


def _now() -> float:
    return time.time_ns() // 100_000 / 10_000
