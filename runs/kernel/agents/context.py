"""Keeps a conversation inside the model's context and the request's size limit, and its bill low.

Every change spoils the provider's cache from that point on, so changes are few and large. In the order in which things
give way: old tool results, then old talk (to a summary), then recent results, and last the length of the newest one.
"""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from runs.kernel.agents.summary import Summariser, boundary_for
from runs.kernel.gate.gate import Gate
from runs.kernel.gate.models import output_cap
from runs.kernel.gate.state import OpenModel
from runs.kernel.messages import Usage
from runs.kernel.record.conversation import READ_ON, SMALL_BYTES, Conversation, Said
from runs.kernel.record.ledger import BYTES_PER_TOKEN, COST, TOKENS
from runs.kernel.record.transcript import Branch, fingerprint
from runs.kernel.text import encode

RECENT_RESULTS = 5
RECENT_STEPS = 3  # To save money alone, no result of these goes: the model may not have made its notes yet.
WORTH_REMOVING_BYTES = 32_000
ANY_CONTEXT_BYTES = 12_000  # Below this, the context's size is not looked up.
LEAST_PAGE_BYTES = 1000
LEAST_HISTORY_BYTES = 8000
USUAL_CACHE_DISCOUNT = 0.1  # For a tariff that names none. A local server's cache saves time in the same way.
MOST_OVERFLOWS = 8
_REQUEST_BYTES = 1000  # All of a request but its messages and tools.
_AFTER_OVERFLOW = 0.6


class Context:
    def __init__(self, gate: Gate, branch: Branch, conversation: Conversation, model: OpenModel) -> None:
        self._gate, self._branch, self._conversation = gate, branch, conversation
        self._alias, self._model, self._provider, self._prices = model
        self._bytes_per_token = 3.0
        self._carried = 0  # Bytes of old results, summed over the steps that have sent them again.
        self._has_hit_a_cache = False
        self._overflows = 0  # In a row.
        self._lesson: dict[str, Any] = {}
        prompt = conversation.prompt
        self._fixed = len(encode([prompt.text, prompt.data])) + _REQUEST_BYTES if prompt else 0

    @property
    def size(self) -> int:
        """Of the next request, in bytes."""
        return self._fixed + self._conversation.weight

    @property
    def can_shrink(self) -> bool:
        return self._overflows < MOST_OVERFLOWS and self.size > self._least + LEAST_PAGE_BYTES

    def cache_points(self) -> list[int]:
        """What the last request left in the cache; what the next removal will leave alone; and the end."""
        said = self._conversation.said
        ends = {self._conversation.unchanged, len(said)}
        for index, each in enumerate(said):
            if each.weight > SMALL_BYTES and each is self._conversation.results.get(each.position):
                ends.add(index)
                break
        return sorted({_last_input_before(said, end) + 1 for end in ends if end})  # The system prompt is index 0.

    def measured(self, size: int, usage: Usage | None) -> None:
        self._overflows = 0
        if usage and usage.prompt:
            self._has_hit_a_cache |= usage.cache_read > 0
            self._bytes_per_token = min(BYTES_PER_TOKEN, max(1.5, size / usage.prompt))

    def overflowed(self, context_tokens: int | None) -> None:
        self._overflows += 1
        room = round(self.size * _AFTER_OVERFLOW)
        if context_tokens and (named := self._bytes_in(context_tokens)) < self.size:
            room = named
        if self._lesson:  # What it led to has overflowed as well.
            room = min(room, round(self._lesson["bytes"] * _AFTER_OVERFLOW))
        self._lesson = {"model": self._model_key, "bytes": max(room, self._least)}

    async def fit(self, history_tokens: int | None) -> None:
        """`history_tokens` is given at a message's first step: the share of its budget that earlier turns may take."""
        hard = room = await self._room()
        if history_tokens is not None and (task := self._conversation.task):
            room = min(room, task.weight + self._room_for_history(history_tokens))
        if self._conversation.weight <= room:
            self._remove_if_it_pays()
            return
        removed = self._old_results(steps=1)
        talk = self._conversation.weight - sum(said.weight for said in self._large(self._conversation.results.values()))
        still_over = self._conversation.weight - sum(said.weight for said in removed) > room
        if still_over and talk > room // 2 and (before := boundary_for(self._conversation, room // 4)):
            summariser = Summariser(self._gate, self._branch, self._conversation, self._alias, self.can_shrink)
            await summariser.replace_all(before, hard, room // 4)
            removed = self._old_results(steps=1)
        self._squeeze(removed, room)

    @property
    def _least(self) -> int:
        task = self._conversation.task
        return self._fixed + (task.weight if task else 0) + LEAST_PAGE_BYTES

    @property
    def _model_key(self) -> str:
        """A lesson holds until the model, or what is said of its context, changes."""
        return fingerprint([self._model.model, self._model.base_url, self._model.context_tokens])

    async def _room(self) -> int:
        """For the conversation, in bytes."""
        rooms = [self._gate.limit("capability_argument_bytes") * 49 // 50]
        if (lesson := self._lesson or self._conversation.learned) and lesson["model"] == self._model_key:
            rooms.append(lesson["bytes"])
        if self._model.context_tokens or self.size > ANY_CONTEXT_BYTES:
            tokens = await self._provider.context_tokens()
            rooms += [self._bytes_in(tokens)] if tokens else []
        return min(rooms) - self._fixed

    def _bytes_in(self, context_tokens: int) -> int:
        for_reply = min(output_cap(self._gate, self._model), context_tokens // 4)
        return round((context_tokens - for_reply) * self._bytes_per_token * 0.95)

    def _room_for_history(self, budget_tokens: int) -> int:
        """Each step sends it again, and a first call reserves a token for each of its bytes."""
        meters, prices = self._gate.meters, self._prices
        rooms = [budget_tokens * BYTES_PER_TOKEN]
        if tokens := meters.value(TOKENS):
            rooms.append(tokens // 4)
        if (cost := meters.value(COST)) and prices and (per_thousand := prices.bound(1000, 0)):
            rooms.append(cost * 1000 // per_thousand // 4)
        return max(LEAST_HISTORY_BYTES, min(rooms))

    @staticmethod
    def _large(results: Iterable[Said]) -> Iterable[Said]:
        return (said for said in results if said.weight > SMALL_BYTES)

    def _old_results(self, steps: int) -> list[Said]:
        """Those that are neither among the last five nor from the last `steps` steps."""
        results, now = self._conversation.results, self._conversation.steps
        if len(results) <= RECENT_RESULTS:
            return []
        earlier = islice(results.values(), len(results) - RECENT_RESULTS)
        return [said for said in self._large(earlier) if said.step <= now - steps]

    def _remove_if_it_pays(self) -> None:
        """Removing means paying in full for all that follows. It is done once keeping has cost as much as that would,
        which gives the batch that is cheapest over a long job."""
        old = self._old_results(RECENT_STEPS)
        size = sum(said.weight for said in old)
        self._carried += size
        if size < WORTH_REMOVING_BYTES:
            return
        sent = self._conversation.said[: self._conversation.unchanged]
        resent = sum(said.weight for said in sent if said.position >= old[0].position) - size
        discount = self._cache_discount()
        if self._carried * discount >= resent * (1 - discount):
            self._trim("cost", old, [])

    def _cache_discount(self) -> float:
        """The price of reading from the cache, over that of writing to it."""
        if prices := self._prices:
            read, write = prices.charge(Usage(10_000, 0, 10_000, 0)), prices.charge(Usage(10_000, 0, 0, 10_000))
            if 0 < read < write:
                return read / write
            if read and not self._has_hit_a_cache:
                return 1  # Every byte is paid for in full at every step.
        return USUAL_CACHE_DISCOUNT

    def _squeeze(self, removed: list[Said], room: int) -> None:
        """From the newest back, results stay whole while they fit. One that the model has yet to see may be cut."""
        gone = {said.position for said in removed}
        results = list(self._large(self._conversation.results.values()))
        left = room - self._conversation.weight + sum(said.weight - SMALL_BYTES for said in results)
        cut = []
        for said in reversed([said for said in results if said.position not in gone]):
            if said.weight - SMALL_BYTES <= left:
                left -= said.weight - SMALL_BYTES
            elif self._conversation.is_unseen(said) and (left >= LEAST_PAGE_BYTES or said is results[-1]):
                cut.append((said.position, _fitting(said, max(left, LEAST_PAGE_BYTES))))
                left = 0
            else:
                removed.append(said)
        if removed or cut or self._lesson:
            self._trim("overflow" if self._lesson else "size", removed, cut)

    def _trim(self, reason: str, removed: list[Said], cut: list[tuple[int, int]]) -> None:
        before = self._conversation.weight
        self._branch.add("trim", removed=[said.position for said in removed], cut=cut, learned=self._lesson)
        self._carried, self._lesson = 0, {}
        if removed or cut:
            freed = before - self._conversation.weight
            about = {"reason": reason, "removed": len(removed), "cut": len(cut), "summary": None, "bytes": freed}
            self._gate.record("context_trimmed", about)


def _fitting(result: Said, room: int) -> int:
    """How many of its characters fit, to the end of a line if there is one."""
    text = result.message.text.removesuffix(READ_ON)
    characters = min(len(text), room)
    while (size := len(encode(text[:characters]))) > room:
        characters = characters * room // size - 1
    line_end = text.rfind("\n", characters // 2, characters)
    return line_end + 1 if line_end >= 0 else characters


def _last_input_before(said: list[Said], end: int) -> int:
    """A cache's mark goes on what the model was given, not on what it said."""
    index = end - 1
    while index and said[index].message.role == "assistant":
        index -= 1
    return index
