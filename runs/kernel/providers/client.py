"""Requests to one model's server: their headers, and the documents and errors that come back whole."""

import asyncio
from contextlib import suppress
from typing import Any

from runs.kernel.documents.presets import PRESETS
from runs.kernel.providers import failures
from runs.kernel.providers.dialect import Dialect
from runs.kernel.providers.framing import parse
from runs.kernel.providers.listing import ListedModel, list_models
from runs.kernel.providers.pools import current_pool
from runs.kernel.providers.reader import WRONG_SHAPE
from runs.kernel.providers.target import Target
lazy from runs.kernel.providers.transport import Pool, Response

ERROR_BYTES = 64 * 1024
ERROR_SECONDS = 5
DOCUMENT_BYTES = 8 * 1024 * 1024
_LLAMA_CPP = (b"Server", b"llama.cpp")  # It is often installed as openai-compat.
_HEADERS = {"content-type": "application/json", "accept-encoding": "identity", "user-agent": "planter"}


class Client:
    def __init__(self, target: Target, dialect: Dialect) -> None:
        self.target = target
        self._pool: Pool | None = None
        self._models_path = dialect.models_path
        self._headers = _HEADERS | dialect.headers(target) | _own_headers(target)
        self._is_sendable = all(value.isascii() for value in self._headers.values())

    async def send(self, url: str, body: bytes | None, more_headers: dict[str, str] | None = None) -> Response:
        """The response, whatever its status, to be read in `async with`. No body makes it a GET."""
        if not self._is_sendable:
            raise failures.unsendable_key(self.target)
        headers = self._headers | more_headers if more_headers else self._headers
        self._pool = self._pool or await current_pool()
        response = await self._pool.send(self.target, url, headers, body)
        if _LLAMA_CPP in response.headers.raw:
            self.target.quirks.keeps_connections = PRESETS["llamacpp"].keeps_connections
        return response

    async def get(self, url: str) -> Any:
        """A JSON document; or its text, if it is not JSON."""
        async with await self.send(url, None) as response:
            if response.status >= 300:
                raise failures.refused(self.target, response.status, await error_body(response))
            data = bytearray()
            await _fill(data, response, DOCUMENT_BYTES)
        return _json_or_text(data)

    async def models(self) -> list[ListedModel] | None:
        """None if what the server sent is no list."""
        try:
            return await list_models(lambda query: self.get(self.target.url(self._models_path, query)))
        except WRONG_SHAPE:
            return None


def _own_headers(target: Target) -> dict[str, str]:
    """The model's `headers`. They may replace the one that holds the key."""
    headers = {}
    for name, header in target.model.headers.items():
        value = header if isinstance(header, str) else header.prefix + target.secrets[header.credential]
        headers[name.lower()] = value.strip()
    return headers


async def error_body(response: Response) -> Any:
    """As much as comes soon. The status stands, even if the body breaks off."""
    data = bytearray()
    with suppress(Exception):
        async with asyncio.timeout(ERROR_SECONDS):
            await _fill(data, response, ERROR_BYTES)
    return _json_or_text(data)


async def _fill(data: bytearray, response: Response, size: int) -> None:
    while len(data) < size and (chunk := await response.read()):
        data += chunk


def _json_or_text(data: bytearray) -> Any:
    try:
        return parse(bytes(data))
    except ValueError:
        return data.decode(errors="replace")
