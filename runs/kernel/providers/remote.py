"""One attempt at a call to a model server, in whichever protocol it speaks."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import Any

from runs.kernel.documents.host import Credential, Model
from runs.kernel.documents.presets import PRESETS
from runs.kernel.messages import Reply, Request
from runs.kernel.providers import anthropic, failures, ollama, openai
from runs.kernel.providers.base import Listener, ModelError
from runs.kernel.providers.framing import parse
from runs.kernel.providers.pools import current_pool
from runs.kernel.providers.reader import WRONG_SHAPE, Reader
from runs.kernel.providers.target import Target
from runs.kernel.providers.transcript import Transcripts
from runs.kernel.text import encode

ERROR_BYTES = 64 * 1024
ERROR_SECONDS = 5
DOCUMENT_BYTES = 8 * 1024 * 1024
LINGER_SECONDS = 0.1  # After a reply's last event, for the end of the response, which frees the connection.
_DIALECTS = {"openai": openai.DIALECT, "anthropic": anthropic.DIALECT, "ollama": ollama.DIALECT}
_LLAMA_CPP = (b"Server", b"llama.cpp")  # It is often installed as openai-compat.
_HEADERS = {"content-type": "application/json", "accept-encoding": "identity", "user-agent": "planter"}


class RemoteProvider:
    def __init__(self, model: Model, key: str | None, credential: Credential | None) -> None:
        self.target = Target(model, key, credential)
        self.dialect = _DIALECTS[self.target.preset.protocol]
        self._url = self.target.url(self.dialect.chat_path)
        self._transcripts = Transcripts(partial(self.dialect.messages, self.target))
        self._headers = _HEADERS | self.dialect.headers(key)

    def encode(self, request: Request) -> bytes:
        others = encode(self.dialect.body(self.target, request))
        return b'%b,"messages":[%b]}' % (others[:-1], self._transcripts.encode(request.messages))

    async def context_tokens(self) -> int | None:
        return self.target.model.context_tokens

    async def send(self, body: bytes, listener: Listener) -> Reply:
        headers, reader = self._next_headers(), self.dialect.reader(self.target)
        try:
            async with (await current_pool()).exchange(self.target, self._url, headers, body) as (head, chunks):
                if _LLAMA_CPP in head.headers.raw:
                    self.target.manner.keeps_connections = PRESETS["llamacpp"].keeps_connections
                if head.status_code >= 300:
                    said = await _error_body(chunks)
                    with suppress(*WRONG_SHAPE):
                        reader.take_usage(said)
                    raise self._refusal(head.status_code, said, head.headers.get("retry-after"), body)
                await _read(chunks, reader, listener)
            return reader.reply(body)
        except ModelError as error:
            error.usage = reader.usage
            raise

    async def model_names(self) -> list[str] | None:
        """As the server spells them. None if what it sent is no list."""
        listing = await self.get(self.dialect.models_path)
        try:
            entries = listing if isinstance(listing, list) else listing["data" if "data" in listing else "models"]
            return [(entry.get("id") or entry["name"]).removeprefix("models/") for entry in entries or []]
        except WRONG_SHAPE:
            return None

    async def get(self, path: str) -> Any:
        """A JSON document, such as the list of models; or its text, if it is not JSON."""
        headers, url = self._next_headers(), self.target.url(path)
        async with (await current_pool()).exchange(self.target, url, headers, None) as (head, chunks):
            if head.status_code >= 300:
                raise failures.refused(self.target, head.status_code, await _error_body(chunks))
            data = bytearray()
            await _fill(data, chunks, DOCUMENT_BYTES)
        return _json_or_text(data)

    def _next_headers(self) -> dict[str, str]:
        if self.target.key and not self.target.key.isascii():
            raise failures.unsendable_key(self.target)
        return self._headers if self.target.manner.keeps_connections else self._headers | {"connection": "close"}

    def _refusal(self, status: int, said: object, retry_after: str | None, body: bytes) -> ModelError:
        error = failures.refused(self.target, status, said, retry_after)
        if status in (400, 404, 422):
            error.adjusted = self.target.manner.adjust(parse(body), failures.complaint_in(said))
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


async def _error_body(chunks: AsyncIterator[bytes]) -> Any:
    """As much as comes soon. The status stands, even if the body breaks off."""
    data = bytearray()
    with suppress(Exception):
        async with asyncio.timeout(ERROR_SECONDS):
            await _fill(data, chunks, ERROR_BYTES)
    return _json_or_text(data)


async def _fill(data: bytearray, chunks: AsyncIterator[bytes], size: int) -> None:
    while len(data) < size and (chunk := await anext(chunks, b"")):
        data += chunk


def _json_or_text(data: bytearray) -> Any:
    try:
        return parse(bytes(data))
    except ValueError:
        return data.decode(errors="replace")
