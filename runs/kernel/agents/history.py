"""A session's earlier turns, shortened so that the fiftieth message costs no more than the first few."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from runs.kernel.documents.host import Model
from runs.kernel.documents.manifest import Manifest
from runs.kernel.gate.gate import Gate
from runs.kernel.gate.model_call import output_cap
from runs.kernel.messages import Message
from runs.kernel.record.ledger import BYTES_PER_TOKEN, COST, TOKENS
from runs.kernel.record.prices import prices_of
from runs.kernel.text import cut

SHORTENED = "[This result was removed to save room. Call the tool again if you need it.]"
DROPPED = "[Earlier turns of this conversation were removed to save room.]\n\n"
_ENVELOPE_BYTES = 64
_USUAL_STEPS = 8


@dataclass
class History:
    messages: list[Message]
    shortened_results: int = 0
    dropped_turns: int = 0


def room_for_history(gate: Gate, manifest: Manifest, model: Model) -> int:
    """Bytes. Every step sends the history again, so all of them together get half of the token budget."""
    steps = min(manifest.runtime.max_steps, _USUAL_STEPS)
    rooms = [manifest.budget.tokens * BYTES_PER_TOKEN // (2 * steps), gate.limit("capability_argument_bytes") // 4]
    if context := model.context_tokens:
        rooms.append(context)  # As bytes: about a quarter of the context.
    # A first call reserves one token for each byte.
    cap = output_cap(gate, model)
    if tokens := gate.meters.value(TOKENS):
        rooms.append((tokens - cap) // 4)
    if (cost := gate.meters.value(COST)) and model.reservation_tariff:
        prices = prices_of(model.reservation_tariff)
        rooms.append((cost - prices.bound(0, cap)) * 1000 // max(1, prices.bound(1000, 0)) // 4)
    return max(0, min(rooms))


def shorten(messages: Sequence[Message], room: int) -> History:
    """Old tool results go first, then old turns, and last the middle and length of the latest turn."""
    history = History(list(messages))
    excess = _size(messages) - room
    for index, message in enumerate(messages):
        if excess > 0 and message.role == "tool" and len(message.text) > len(SHORTENED):
            history.messages[index] = replace(message, text=SHORTENED)
            history.shortened_results += 1
            excess -= message.size - history.messages[index].size
    if excess > 0:
        _drop_turns(history, room)
    return history


def _drop_turns(history: History, room: int) -> None:
    turns: list[list[Message]] = []
    for message in history.messages:
        if message.role == "user" or not turns:
            turns.append([])
        turns[-1].append(message)
    excess = _size(history.messages) + len(DROPPED) - room
    while excess > 0 and history.dropped_turns < len(turns) - 1:
        excess -= _size(turns[history.dropped_turns])
        history.dropped_turns += 1
    kept = [message for turn in turns[history.dropped_turns :] for message in turn]
    if excess > 0:
        kept = [Message(end.role, _abridged(end.text, max(200, room // 2))) for end in (kept[0], kept[-1])]
    if history.dropped_turns:
        kept[0] = replace(kept[0], text=DROPPED + kept[0].text.removeprefix(DROPPED))
    history.messages = kept


def _abridged(text: str, size: int) -> str:
    start = cut(text, size)
    return text if start == text else f"{start}\n[The rest was removed to save room.]"


def _size(messages: Sequence[Message]) -> int:
    return sum(message.size + _ENVELOPE_BYTES for message in messages)


def close_turn(messages: list[Message], stopped: str) -> None:
    """After a stop, give each call a result and end the turn, as every provider requires of a history."""
    answered: set[str | None] = set()
    for message in reversed(messages):
        if message.role != "tool":
            unanswered = [call for call in message.calls if call.id not in answered]
            note = "[No result: the run was stopped first.]"
            messages += [Message("tool", note, call_id=call.id, tool=call.name) for call in unanswered]
            break
        answered.add(message.call_id)
    messages.append(Message("assistant", f"[No answer: the run ended as {stopped}.]"))
