"""The transcript: every message, reply and tool result of a run, whole. It only grows, and nothing is dropped.

Each entry lies on a branch, at a position. The root branch is a session's conversation, and goes on from run to run.
An agent, a program or a workflow's call has a branch of its own, named for what was asked and never for when, so
parallel work finds its own entries whatever the order. A run that takes up earlier work runs it again from the top,
and each branch hands back what it holds before anything new is done.
"""

import hashlib
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

from runs.kernel.text import Json, encode

ROOT = ""
UNTRACED = "events"  # The branch of those calls' events for which the trace had no room.

Kind = Literal[
    "prompt",  # The system prompt, with the tools and the workspace's listing.
    "user",  # A message, or an agent's task.
    "note",  # Planter's own words to the model.
    "trim",  # A change that keeps the conversation in bounds.
    "answer",  # One that is not the model's last reply.
    "request",  # The messages of a model call that belongs to no conversation.
    "reply",
    "started",  # An evaluation, on its own branch.
    "began",  # A write or a program is about to run, on its caller's.
    "withdrawn",  # It did not run after all.
    "result",
    "ended",  # The branch's work came to an end.
    "event",
]
_ASKED_FOR = frozenset({"reply", "began", "withdrawn", "result"})  # The others are read in passing.


class Entry(NamedTuple):
    run_id: str
    number: int  # In its run, from 1.
    branch: str
    position: int
    kind: Kind
    text: str
    data: Json


def fingerprint(asked: object) -> str:
    return hashlib.blake2b(encode(asked), digest_size=10).hexdigest()


class Transcript:
    def __init__(
        self, run_id: str, store: Callable[[Entry], None], scrub: Callable[[str], str], earlier: Iterable[Entry] = ()
    ) -> None:
        """`earlier` is what this run, and those that it continues, have recorded so far."""
        self.run_id, self._store, self._scrub = run_id, store, scrub
        self.count = 0
        self.activity = 0  # Rises with each entry that is added or handed back.
        self.is_sealed = False
        self.is_retrying = False  # Work that an earlier run left unfinished is tried anew, so what follows may differ.
        self.recorded: dict[str, deque[Entry]] = defaultdict(deque)
        self.ends: dict[str, tuple[int, Entry]] = {}  # By branch, each with its place in the order of ending.
        self.positions: dict[str, int] = {}
        for order, entry in enumerate(earlier, 1):
            self._remember(order, entry)

    def add(self, branch: str, kind: Kind, text: str, data: Json) -> Entry:
        position = self.positions.get(branch, 0)
        self.positions[branch] = position + 1
        self.count += 1
        self.activity += 1
        entry = Entry(self.run_id, self.count, branch, position, kind, self._scrub(text), data)
        if not self.is_sealed:
            self._store(entry)
        return entry

    def _remember(self, order: int, entry: Entry) -> None:
        self.positions[entry.branch] = entry.position + 1
        is_own = entry.run_id == self.run_id
        if is_own:
            self.count = entry.number
        if entry.kind == "ended":
            if is_own or not entry.data.get("unfinished"):
                self.ends[entry.branch] = order, entry
            else:
                self.is_retrying = True
        elif entry.kind != "event":
            self.recorded[entry.branch].append(entry)


class Branch:
    def __init__(self, transcript: Transcript, path: str = ROOT) -> None:
        self.transcript, self.path = transcript, path
        end = transcript.ends.pop(path, None)
        self.order = end[0] if end else None
        self.ended = end[1] if end else None
        self.listener: Callable[[Entry], None] | None = None  # Sees each entry, added or handed back, in order.
        self._recorded = transcript.recorded.pop(path, deque())
        self.is_new = not self._recorded
        self._children: Counter[str] = Counter()

    @property
    def position(self) -> int:
        """That of the next entry to be added."""
        return self.transcript.positions.get(self.path, 0)

    def child(self, name: str, asked: object) -> Branch:
        key = f"{self.path}/{name}:{fingerprint(asked)}"
        self._children[key] += 1
        return Branch(self.transcript, f"{key}.{self._children[key]}")

    def add(self, kind: Kind, text: str = "", **data: Any) -> Entry:
        entry = self.transcript.add(self.path, kind, text, data)
        if self.listener:
            self.listener(entry)
        return entry

    def end(self, text: str = "", **data: Any) -> None:
        """With `unfinished`, a run that continues this one takes the work up again."""
        if self.ended is None:
            self.ended = self.add("ended", text, **data)

    def peek(self) -> Entry | None:
        """The next recorded call. None: from here on, the work is new."""
        while self._recorded and self._recorded[0].kind not in _ASKED_FOR:
            self.take()
        return self._recorded[0] if self._recorded else None

    def take(self) -> Entry:
        entry = self._recorded.popleft()
        self.transcript.activity += 1
        if self.listener:
            self.listener(entry)
        return entry

    def passed(self, kind: Kind) -> Entry | None:
        """One of this kind that this very run recorded, before it waited."""
        own = (entry for entry in self._recorded if entry.run_id == self.transcript.run_id)
        return next((entry for entry in own if entry.kind == kind), None)

    def tools_that_worked(self) -> set[str]:
        return {entry.data["tool"] for entry in self._recorded if entry.kind == "result" and entry.data["ok"]}
