"""One attempt at a call to a model server, in whichever protocol it speaks."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import cast

from runs.kernel.documents.host import Credential, Model
from runs.kernel.messages import Reply, Request
from runs.kernel.providers import anthropic, failures, ollama, openai
from runs.kernel.providers.base import Body, Listener, ModelError
from runs.kernel.providers.client import Client, error_body
from runs.kernel.providers.context_size import look_up_context
from runs.kernel.providers.dialect import cache_marks, offer
from runs.kernel.providers.encoder import Encoder
from runs.kernel.providers.framing import parse
from runs.kernel.providers.reader import WRONG_SHAPE, Reader
from runs.kernel.providers.seals import opening_seal
from runs.kernel.providers.target import Target
from runs.kernel.text import encode

LINGER_SECONDS = 0.1  # After a reply's last event, for the end of the response, which frees the connection.
_DIALECTS = {"openai": openai.DIALECT, "anthropic": anthropic.DIALECT, "ollama": ollama.DIALECT}


class RemoteProvider:
    def __init__(self, model: Model, key: str | None, credential: Credential | None) -> None:
        self.target = Target(model, key, credential)
        self.dialect = _DIALECTS[self.target.preset.protocol]
        self.client = Client(self.target, self.dialect)
        self._encoder = Encoder(partial(self.dialect.messages, self.target))

    def encode(self, request: Request) -> Body:
        target, seal = self.target, None
        if target.model.follows_claude:
            seal = opening_seal(target.model.name, offer(target, request)[0], request.messages)
        messages, seal = self._encoder.encode(request.messages, cache_marks(target, request), seal)
        others = encode(self.dialect.body(target, request))
        body = Body(b'%b,"messages":[%b]}' % (others[:-1], messages))
        body.request = request
        body.seal = seal
        return body

    async def context_tokens(self) -> int | None:
        return self.target.model.context_tokens or await look_up_context(self.client)

    async def send(self, body: bytes, listener: Listener) -> Reply:
        reader = self.dialect.reader(self.target)
        try:
            async with self.client.exchange(self.target.url(self.dialect.chat_path), body) as (head, chunks):
                if head.status_code >= 300:
                    said = await error_body(chunks)
                    with suppress(*WRONG_SHAPE):
                        reader.take_usage(said)
                    raise self._refusal(head.status_code, said, head.headers.get("retry-after"), body)
                await _read(chunks, reader, listener)
            return reader.reply(cast(Body, body))
        except ModelError as error:
            error.usage = reader.usage
            raise

    async def model_names(self) -> list[str] | None:
        """As the server spells them. None if what it sent is no list."""
        models = await self.client.models()
        return None if models is None else [model.name for model in models]

    def _refusal(self, status: int, said: object, retry_after: str | None, body: bytes) -> ModelError:
        error = failures.refused(self.target, status, said, retry_after)
        if status in (400, 404, 422):
            error.adjusted = self.target.quirks.adjust(parse(body), failures.complaint_in(said))
        return error


async def _read(chunks: AsyncIterator[bytes], reader: Reader, listener: Listener) -> None:
    while True:
        chunk = await anext(chunks, b"")
        piece = reader.feed(chunk)
        listener.hold(reader.held)
        if piece:
            listener.text(piece)
        if not chunk:
            return None
        if reader.done:
            return await _linger(chunks)


async def _linger(chunks: AsyncIterator[bytes]) -> None:
    """The reply is whole, so nothing that happens to the connection now can spoil it."""
    with suppress(Exception):
        async with asyncio.timeout(LINGER_SECONDS):
            async for _ in chunks:
                pass
