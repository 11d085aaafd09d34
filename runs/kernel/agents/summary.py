"""Old talk gives way to a summary, which the model writes. What the user said stays word for word while it fits."""

from dataclasses import dataclass

from runs.kernel.gate.gate import Gate
from runs.kernel.gate.model_call import ModelCall
from runs.kernel.messages import Message
from runs.kernel.record.conversation import SMALL_BYTES, Conversation, Said
from runs.kernel.record.transcript import Branch
from runs.kernel.text import byte_size, cut

PROMPT = (
    "Below is the start of a conversation between a user and an assistant that has tools. It is too long to keep. "
    "Write the notes from which the assistant will go on: every instruction and preference that the user gave, then "
    "what was done and found, with file names and line numbers. Be brief. Do not answer the user, and add nothing."
)
HEADING = "[A summary of the conversation so far, which was shortened to save room.]\n"
LEAST_BYTES = 2000
_RESULT_BYTES = 200


def boundary_for(conversation: Conversation, talk_room: int) -> int | None:
    """The position from which messages stay: the last step, and those before it that fit. None if no more can go."""
    before, talk = None, 0
    for said in reversed(conversation.said):
        talk += min(said.weight, SMALL_BYTES) if said.message.role == "tool" else said.weight
        if before is not None and talk > talk_room:
            break
        if said.by_user or said.message.calls:
            before = said.position
    older = [said for said in conversation.said if before is not None and said.position < before]
    return before if any(said is not conversation.task and not _is_summary(said) for said in older) else None


@dataclass
class Summariser:
    gate: Gate
    branch: Branch
    conversation: Conversation
    alias: str | None
    may_shrink: bool

    async def replace_all(self, before: int, request_room: int, room: int) -> None:
        """In as many calls as it takes. The summary gets `room` bytes, and so do the user's own words."""
        request_room, room = max(LEAST_BYTES, request_room * 3 // 4), max(LEAST_BYTES // 2, room)
        conversation, done = self.conversation, 0
        while done < before:
            done = _end_of_part(conversation, done, before, request_room)
            part = [said for said in conversation.said if said.position < done]
            text = abridged("\n\n".join(map(_as_text, part)), request_room)
            summary, weight = abridged(await self._ask(text) or text, room), conversation.weight
            self.branch.add("trim", HEADING + summary, before=done, kept=_kept(conversation, part, room))
            about = {"reason": "size", "removed": 0, "cut": 0, "summary": summary}
            self.gate.record("context_trimmed", about | {"bytes": max(0, weight - conversation.weight)})

    async def _ask(self, text: str) -> str:
        messages = [Message("system", PROMPT), Message("user", text)]
        call = ModelCall(self.gate, self.branch.child("summary", text), self.alias, messages)
        call.may_shrink, call.may_show = self.may_shrink, lambda: False  # It is no answer, and no draft of one.
        return (await call.send()).text.strip()


def abridged(text: str, size: int) -> str:
    if byte_size(text) <= size:
        return text
    return f"{cut(text, size // 2)}\n[…]\n{cut(text[::-1], size // 2)[::-1]}"


def _end_of_part(conversation: Conversation, done: int, before: int, room: int) -> int:
    """Past `done` in any case, and never between a call and its results."""
    end, size = None, 0
    for said in conversation.said:
        if done < said.position <= before and (said.by_user or said.message.calls):
            if end and size > room:
                break
            end = said.position
        size += byte_size(_as_text(said))
    return end or before


def _kept(conversation: Conversation, part: list[Said], room: int) -> list[int]:
    """The message that is being handled, and then the earliest, which most often hold the standing instructions."""
    kept = []
    for said in part:
        if said is conversation.task:
            kept.append(said.position)
        elif said.by_user and said.weight <= room:
            kept.append(said.position)
            room -= said.weight
    return kept


def _is_summary(said: Said) -> bool:
    return not said.by_user and said.message.text.startswith(HEADING)


def _as_text(said: Said) -> str:
    message = said.message
    if message.role == "tool":
        return f"Result: {cut(message.text, _RESULT_BYTES)}"
    calls = "".join(f"\nCalled {call.name} {cut(call.arguments, _RESULT_BYTES)}" for call in message.calls)
    return f"{message.role.capitalize()}: {message.text}{calls}"
