"""One request and its reply, between the door that holds the connection and the run that makes the call."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from runs.kernel.errors import Refusal, Stop
from runs.kernel.gateway.asked import Asked
from runs.kernel.gateway.marks import Mark
from runs.kernel.providers.base import ModelError

Failure = Refusal | Stop | ModelError


@dataclass(eq=False)
class Exchange:
    asked: Asked
    alias: str
    owner: str
    write: Callable[[Exchange, bytes], Awaitable[None]]  # A piece of a streamed reply, at once.
    mark: Mark | None = None  # Of the reply that it follows.
    run_id: str | None = None
    status: int = 200  # These two are the provider's.
    headers: list[tuple[bytes, bytes]] = field(default_factory=list)
    # The end of the provider's reply or error. It is sent once the call is stored, so the next one finds its mark.
    tail: bytes | None = None
    failure: Failure | None = None  # What to say if there is no tail.
    has_hung_up: bool = False
    task: asyncio.Task[None] | None = None  # While the call can be cut short.
    released: asyncio.Event = field(default_factory=asyncio.Event)

    def hang_up(self) -> None:
        self.has_hung_up = True
        if self.task and self.tail is None:
            self.task.cancel()

    def release(self, failure: Failure | None = None) -> None:
        self.failure = self.failure or failure
        self.released.set()
