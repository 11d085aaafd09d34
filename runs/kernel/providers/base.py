"""What the gate needs of a model. A provider makes one attempt; retries, deadlines and money are the gate's."""

from dataclasses import dataclass
from typing import Protocol

from runs.kernel.documents import presets
from runs.kernel.messages import Reply, Request, Usage


class Listener(Protocol):
    def text(self, piece: str) -> None:
        """More of the answer has arrived. Reasoning is never passed here."""

    def hold(self, size: int) -> None:
        """The provider now holds this many bytes of the reply. Raises to abandon the call."""


class Body(bytes):
    """An encoded request, with what is needed to read its reply."""

    request: Request
    protocol: presets.Protocol
    seal: str | None


class Provider(Protocol):
    def encode(self, request: Request) -> bytes:
        """The body that `send` will post. Its size bounds the prompt's tokens."""

    async def context_tokens(self) -> int | None:
        """The size of the model's context, if it can be found out. Never raises."""

    async def send(self, body: bytes, listener: Listener) -> Reply:
        """`body` is what `encode` returned. A reply with text or calls, or else `ModelError`.

        Cancelling it closes the connection at once.
        """


@dataclass(eq=False)
class ModelError(Exception):
    code: str  # Such as "model/unreachable".
    message: str
    hint: str
    status: int | None = None
    never_ran: bool = False  # Surely not billed: no connection, a 4xx other than 408 and 499, or `busy`.
    passing: bool = False  # Worth another try.
    busy: bool = False  # The provider named a rate limit or an overload before any output: worth waiting out.
    retry_after: float | None = None
    adjusted: bool = False  # The provider has learned to ask differently: encode again, and resend at once.
    usage: Usage | None = None
    overran: bool = False  # The reply ran far past its output cap, and was cut off.
    context_tokens: int | None = None  # With an overflow: the context's size, if the server named it.

    def __str__(self) -> str:
        return self.message
