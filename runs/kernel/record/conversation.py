"""What a model sees, as a view of one branch of the transcript.

A live agent, the session's next message and the inspector all fold the same entries with this one class.
"""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace

from pydantic_core import from_json

from runs.kernel.messages import Message, Reply, ToolCall
from runs.kernel.record.transcript import Entry
from runs.kernel.text import Json, encode

REMOVED = "[Removed to save room. Call the tool again if you need this.]"
READ_ON = "\n[Cut to save room. Make exactly the same call again to read on from here.]"
NO_RESULT = "[No result: the run was stopped first.]"
NO_ANSWER = "[No answer: the run was stopped first.]"
LISTING = "\n\nPaths are relative to the workspace, which holds:\n"
SMALL_BYTES = 400  # Removing a result of this weight would save nothing.


def reply_data(reply: Reply) -> Json:
    """All that is stored of a reply beside its text."""
    calls = [{"id": c.id, "name": c.name, "arguments": c.arguments, "opaque": c.opaque} for c in reply.calls]
    return {"calls": calls, "opaque": reply.opaque, "cut": reply.cut}


def reply_in(entry: Entry) -> Reply:
    return Reply(entry.text, _calls_in(entry), cut=entry.data["cut"], opaque=entry.data["opaque"])


def _calls_in(entry: Entry) -> tuple[ToolCall, ...]:
    return tuple([ToolCall(**call) for call in entry.data["calls"]])


@dataclass(slots=True)
class Said:
    position: int
    message: Message
    weight: int
    step: int  # The number of replies up to and with this message.
    by_user: bool = False
    call: ToolCall | None = None  # The one that a result answers.


@dataclass(slots=True)
class Unread:
    """The rest of a result that was cut."""

    text: str
    page: int  # Characters.


class Conversation:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.said: list[Said] = []
        self.weight = self.steps = 0
        self.prompt: Entry | None = None
        self.task: Said | None = None  # The message that is being handled.
        self.wrap_up: Entry | None = None  # The note that told the model to answer now, while it stands.
        self.results: dict[int, Said] = {}  # By position: those that are in view, oldest first.
        self.unread: dict[tuple[str, str], Unread] = {}  # By tool and arguments.
        self.learned: Json = {}  # What an overflow showed of a model's context.
        self.unchanged = 0  # How many messages stand as they did in the latest request.
        self._system: list[Message] = []
        self._unanswered: deque[ToolCall] = deque()
        for entry in entries:
            self.apply(entry)

    def messages(self) -> list[Message]:
        return [*self._system, *(said.message for said in self.said)]

    @property
    def answer(self) -> str | None:
        """The last message, if it is one."""
        last = self.said[-1].message if self.said else None
        return last.text if last and last.role == "assistant" and not last.calls else None

    def is_unseen(self, result: Said) -> bool:
        """Whether it is one of those that the model is waiting for."""
        return result.step == self.steps and self.task is not None and result.position > self.task.position

    def apply(self, entry: Entry) -> None:
        match entry.kind:
            case "result":
                self._take_result(entry)
            case "reply":
                self._take_reply(entry)
            case "user":
                self._begin_turn(entry)
            case "prompt":
                self._take_prompt(entry)
            case "note":
                self.wrap_up = entry if entry.data.get("ran_out") else None
                self._say(entry.position, Message("user", entry.text))
            case "answer":
                if self.answer is not None:  # A continued job's answer takes the place of its partial one.
                    self.weight -= self.said.pop().weight
                self._say(entry.position, Message("assistant", entry.text))
            case "trim":
                self._trim(entry)
            case "request":
                for message in entry.data["messages"]:
                    self._say(entry.position, Message(message["role"], message["text"]))

    def _say(self, position: int, message: Message) -> Said:
        said = Said(position, message, message.weight, self.steps)
        self.said.append(said)
        self.weight += said.weight
        return said

    def _take_prompt(self, entry: Entry) -> None:
        listing = entry.data["listing"]
        self.prompt = entry
        self._system = [Message("system", entry.text if listing is None else entry.text + LISTING + listing)]

    def _begin_turn(self, entry: Entry) -> None:
        """Every provider wants a result for each earlier call, and an end to each earlier turn."""
        while self._unanswered:
            call = self._unanswered.popleft()
            self._say(entry.position - 1, Message("tool", NO_RESULT, call_id=call.id, tool=call.name))
        if self.said and self.answer is None:
            self._say(entry.position - 1, Message("assistant", NO_ANSWER))
        self.task = self._say(entry.position, Message("user", entry.text))
        self.task.by_user = True
        self.wrap_up = None
        self.unread.clear()

    def _take_reply(self, entry: Entry) -> None:
        self.steps += 1
        self.unchanged = len(self.said)
        calls, is_shown = _calls_in(entry), entry.data["shown"]
        if calls or is_shown:
            text = entry.text if is_shown else ""  # Words beside a call are as unread as an answer would be.
            self._say(entry.position, Message("assistant", text, calls, opaque=entry.data["opaque"]))
            self._unanswered = deque(calls)

    def _take_result(self, entry: Entry) -> None:
        call = self._unanswered.popleft()
        text = entry.text if entry.data["ok"] else f"Error: {entry.text}"
        message = Message("tool", text + entry.data.get("remark", ""), call_id=call.id, tool=call.name)
        said = self.results[entry.position] = self._say(entry.position, message)
        said.call = call

    def _trim(self, entry: Entry) -> None:
        for position in entry.data.get("removed", ()):
            said = self.results.pop(position)
            self._reword(said, REMOVED)
            if self.unread and not any(_key_of(other) == _key_of(said) for other in self.results.values()):
                self.unread.pop(_key_of(said), None)  # With no part of it in view, the same call starts afresh.
        for position, characters in entry.data.get("cut", ()):
            self._cut(self.results[position], characters)
        if "before" in entry.data:
            self._summarise(entry.text, entry.data["before"], set(entry.data["kept"]))
        self.learned = entry.data.get("learned") or self.learned

    def _cut(self, said: Said, characters: int) -> None:
        text = said.message.text.removesuffix(READ_ON)
        later = self.unread.get(_key_of(said), Unread("", 0)).text
        self.unread[_key_of(said)] = Unread(text[characters:] + later, characters)
        self._reword(said, text[:characters] + READ_ON)

    def _reword(self, said: Said, text: str) -> None:
        said.message = replace(said.message, text=text)
        self.weight -= said.weight
        said.weight = said.message.weight
        self.weight += said.weight
        while self.unchanged and self.said[self.unchanged - 1].position >= said.position:
            self.unchanged -= 1

    def _summarise(self, summary: str, before: int, kept: set[int]) -> None:
        """The summary takes the place of all before that position, but for the user's messages that are kept."""
        rest = [said for said in self.said if said.position >= before]
        self.said = [said for said in self.said if said.by_user and said.position in kept]
        self._say(before - 1, Message("user", summary))
        self.said += rest
        self.weight = sum(said.weight for said in self.said)
        self.results = {position: said for position, said in self.results.items() if position >= before}
        self.unchanged = 0


def _key_of(result: Said) -> tuple[str, str]:
    assert result.call is not None
    return call_key(result.call)


def call_key(call: ToolCall) -> tuple[str, str]:
    """A model may space the same arguments in another way."""
    try:
        return call.name, encode(from_json(call.arguments)).decode()
    except ValueError:
        return call.name, call.arguments


def is_out_of_view(trims: Iterable[Json]) -> tuple[set[int], int]:
    """The results that these trims removed, and the position before which all was summarised."""
    removed: set[int] = set()
    before = 0
    for trim in trims:
        removed.update(trim.get("removed", ()))
        before = trim.get("before", before)
    return removed, before
