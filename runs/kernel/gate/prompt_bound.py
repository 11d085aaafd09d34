"""An upper bound on a request's prompt tokens, known before it is sent.

No tokenizer makes more tokens than bytes, so the encoded request bounds them, plus what a server's chat
template adds. Once a server has counted a conversation, only what was added since needs bounding that way,
and a tool result that has gone since takes with it what it is known to have added.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from runs.kernel.messages import Message, Request, ToolSchema, Usage
from runs.kernel.text import encode

TEMPLATE_TOKENS = 256  # A default system prompt, the date, the opening of the reply.
TOOL_PREAMBLE_TOKENS = 768  # The instructions on calling tools that a server adds.
MESSAGE_TOKENS = 32  # Role markers, and the wrapping of a call or result.


class _Results(NamedTuple):
    """The tool results that one step added, and the least that they can have counted for together."""

    messages: list[Message]
    least_tokens: int


class _Change(NamedTuple):
    added: list[Message]
    gone: set[int]  # By identity.


class PromptBound:
    """For one conversation on one model. A message that did not change must stay the same object, for a tight bound."""

    def __init__(self) -> None:
        self._messages: list[Message] = []  # The request that was last counted.
        self._tools: list[ToolSchema] = []
        self._tokens = 0
        self._results: list[_Results] = []
        self._hidden_tokens = 0  # What the server counts, though the request's bytes do not hold it.

    def of(self, request: Request, body_bytes: int) -> int:
        preamble = TEMPLATE_TOKENS + (TOOL_PREAMBLE_TOKENS if request.tools or request.answer_schema else 0)
        by_bytes = body_bytes + preamble + MESSAGE_TOKENS * len(request.messages)
        if not self._messages:
            return by_bytes
        change = self._change_in(request)
        by_count = self._most_kept(request, change) + _most_tokens(change.added)
        return min(by_count, by_bytes + self._hidden_tokens) if change.gone else by_count

    def learn(self, request: Request, usage: Usage | None) -> None:
        if not (usage and usage.prompt):
            return
        if self._messages:
            self._weigh_results(request, usage.prompt)
        else:
            visible = _most_tokens(request.messages) + _tool_tokens(request.tools)
            self._hidden_tokens = max(0, usage.prompt - visible)
        self._messages = list(request.messages)
        self._tools = list(request.tools)
        # Hidden reasoning goes back as a short reference, and is counted again in full.
        self._hidden_tokens += usage.reasoning
        self._tokens = usage.prompt + usage.reasoning
        if request.force:  # It may have been sent with that one tool alone, so the others are not in its count.
            self._tokens += _tool_tokens(request.tools) + _thinking_tokens(request.messages)

    def _change_in(self, request: Request) -> _Change:
        messages = list(request.messages)
        if messages[: len(self._messages)] == self._messages:
            return _Change(messages[len(self._messages) :], set())
        unmatched = Counter(map(id, self._messages))
        added = []
        for message in messages:
            if unmatched[id(message)]:
                unmatched[id(message)] -= 1
            else:
                added.append(message)
        return _Change(added, set(+unmatched))

    def _most_kept(self, request: Request, change: _Change) -> int:
        """The most that the request counts for without its new messages."""
        tokens = self._tokens + TEMPLATE_TOKENS
        if new_tools := [tool for tool in request.tools if tool not in self._tools]:
            tokens += TOOL_PREAMBLE_TOKENS + _tool_tokens(new_tools) + _thinking_tokens(request.messages)
        for results in self._results if change.gone else ():
            staying = [message for message in results.messages if id(message) not in change.gone]
            if len(staying) < len(results.messages):
                tokens -= max(0, results.least_tokens - _most_tokens(staying))
        return max(tokens, TEMPLATE_TOKENS)

    def _weigh_results(self, request: Request, counted: int) -> None:
        change = self._change_in(request)
        others = [message for message in change.added if message.role != "tool"]
        least = counted - self._most_kept(request, change) - _most_tokens(others)
        if change.gone:
            self._results = [each for each in self._results if change.gone.isdisjoint(map(id, each.messages))]
        if least > 0:
            self._results.append(_Results([message for message in change.added if message.role == "tool"], least))


def _most_tokens(messages: Iterable[Message]) -> int:
    return sum(message.weight for message in messages)


def _thinking_tokens(messages: Iterable[Message]) -> int:
    """Thinking that is bound to one set of tools is left out under another, and comes back with its own."""
    return sum(len(encode(message.opaque)) for message in messages if message.opaque)


def _tool_tokens(tools: Sequence[ToolSchema]) -> int:
    return sum(len(encode([tool.name, tool.description, tool.parameters])) for tool in tools)
