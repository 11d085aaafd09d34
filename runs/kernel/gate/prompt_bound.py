"""An upper bound on a request's prompt tokens, known before it is sent.

No tokenizer makes more tokens than bytes, so the encoded request bounds them, plus what a server's chat
template adds. Once a server has counted a conversation, only what was added since needs bounding that way.
"""

from runs.kernel.messages import Request, Usage
from runs.kernel.text import encode

TEMPLATE_TOKENS = 256  # A default system prompt, the date, the opening of the reply.
TOOL_PREAMBLE_TOKENS = 768  # The instructions on calling tools that a server adds.
MESSAGE_TOKENS = 32  # Role markers, and the wrapping of a call or result.


class PromptBound:
    """For one conversation that only grows, on one model with one set of tools."""

    def __init__(self) -> None:
        self._messages = self._tokens = 0

    def of(self, request: Request, body_bytes: int) -> int:
        preamble = TEMPLATE_TOKENS + (TOOL_PREAMBLE_TOKENS if request.tools else 0)
        whole = body_bytes + preamble + MESSAGE_TOKENS * len(request.messages)
        if not self._messages:
            return whole
        # Measured as JSON, since some templates put a tool's result into the prompt that way.
        added = sum(len(encode(message)) + MESSAGE_TOKENS for message in request.messages[self._messages :])
        return self._tokens + added + TEMPLATE_TOKENS

    def learn(self, request: Request, usage: Usage | None) -> None:
        # A forced request may have been sent with that one tool alone, so the others are not in its count.
        unsent = sum(len(encode([t.name, t.description, t.parameters])) for t in request.tools) if request.force else 0
        if usage and usage.prompt:
            # Hidden reasoning goes back as a short reference, and is counted again in full.
            self._messages, self._tokens = len(request.messages), usage.prompt + usage.reasoning + unsent
