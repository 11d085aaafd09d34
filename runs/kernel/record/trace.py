"""Numbers a run's events and holds them to the event limits.

Under the normal policy, what does not fit is counted and dropped, and there is always room to say so and
to end. Under the private policy nothing is dropped: a full trace is reported, and ends the run.
"""

import json
import time
from collections import Counter
from collections.abc import Callable

from runs.kernel.limits.meters import Meters
from runs.kernel.record.clip import clip
from runs.kernel.record.events import ENVELOPE_BYTES, ROUTINE, Event
from runs.kernel.text import Json, byte_size, encode

_HELD_BACK = 2  # events_dropped and run_stopped


class Trace:
    def __init__(
        self,
        run_id: str,
        last_seq: int,
        meters: Meters,
        store: Callable[[Event], None],
        scrub: Callable[[str], str] = str,
        private: bool = False,
    ) -> None:
        self.private = private
        self.count = self.size = 0
        self._run_id, self._seq, self._meters, self._store, self._scrub = run_id, last_seq, meters, store, scrub
        self._dropped: Counter[str] = Counter()
        self._dropped_size = 0
        self._max_payload = meters.limits["event_payload_bytes"] or 0
        self._max_count = meters.limits["normal_event_count"] or 0
        self._max_size = meters.limits["normal_event_bytes"] or 0

    def record(self, agent_id: str, kind: str, payload: Json) -> str | None:
        """Store or drop the event. If it overfills a private trace, return that limit's name."""
        encoded, size = self._encode(payload)
        if self.private or not self.count or self._has_room(kind, size):
            self._append(agent_id, kind, encoded, size)
            return self._overfilled() if self.private else None
        self._dropped[kind] += 1
        self._dropped_size += size
        return None

    def close(self, agent_id: str, payload: Json) -> None:
        if self._dropped:
            dropped = {"count": self._dropped.total(), "by_kind": dict(self._dropped)}
            self._append(agent_id, "events_dropped", *self._encode(dropped))
        self._append(agent_id, "run_stopped", *self._encode(payload))
        self._meters.note("normal_event_count", self.count + self._dropped.total())
        self._meters.note("normal_event_bytes", self.size + self._dropped_size)

    def _encode(self, payload: Json) -> tuple[str, int]:
        encoded = self._scrub(encode(payload).decode())
        size = byte_size(encoded)
        self._meters.note("event_payload_bytes", size)
        if size > self._max_payload:
            # From the scrubbed text, or a cut could leave the first half of a secret.
            encoded = encode(clip(json.loads(encoded), size, self._max_payload)).decode()
            size = byte_size(encoded)
        return encoded, size + ENVELOPE_BYTES

    def _has_room(self, kind: str, size: int) -> bool:
        count_room = self._max_count - _HELD_BACK
        size_room = self._max_size - _HELD_BACK * (self._max_payload + ENVELOPE_BYTES)
        if kind in ROUTINE:
            count_room, size_room = count_room * 7 // 8, size_room * 7 // 8
        return self.count < count_room and self.size + size <= size_room

    def _overfilled(self) -> str | None:
        if self.count > self._max_count:
            return "normal_event_count"
        return "normal_event_bytes" if self.size > self._max_size else None

    def _append(self, agent_id: str, kind: str, encoded: str, size: int) -> None:
        self._seq += 1
        self.count += 1
        self.size += size
        self._store(Event(self._seq, round(time.time(), 4), self._run_id, agent_id, kind, encoded))
