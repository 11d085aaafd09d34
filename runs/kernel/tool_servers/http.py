"""A server over streamable HTTP. The SDK follows no redirect out of its origin, so the token stays there."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from importlib import import_module
from typing import Any

import httpx2
from mcp.client.streamable_http import LAST_EVENT_ID, streamable_http_client

from runs.kernel.tool_servers.launch import Endpoint
from runs.kernel.tool_servers.link import EXCHANGE, Exchange, Incoming, Scale

PIECE_BYTES = 8192
RECEIPT_BYTES = 65_536  # The most that is read in answer to anything but a request.

# Both would otherwise be done on the event loop, by the first client.
_TLS = httpx2.create_ssl_context()
import_module("httpcore2")
# It logs whatever a server sends amiss, without bound or scrubbing. Failures reach the caller as errors.
logging.getLogger("mcp.client.streamable_http").disabled = True


class HttpLink:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._client: _Client | None = None

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[tuple[Incoming, Any]]:
        headers = {"accept-encoding": "identity"}
        if self._endpoint.token:
            headers["authorization"] = f"Bearer {self._endpoint.token}"
        # No timeout of its own: the run's clocks bind each call.
        self._client = _Client(headers=headers, verify=_TLS, timeout=None)
        async with streamable_http_client(
            self._endpoint.url, http_client=self._client, max_sse_event_size=None, keep_open_on_network_error=True
        ) as streams:
            yield streams

    def kill(self) -> None:
        if self._client:
            self._client.killed = True

    async def release(self) -> None:
        if self._client:
            await self._client.aclose()


class _Client(httpx2.AsyncClient):
    killed = False

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if self.killed:
            raise httpx2.ConnectError("Nothing more is sent, not even the SDK's goodbye, which could hang.")
        if request.method == "GET" and LAST_EVENT_ID not in request.headers:
            # The optional stream of messages that belong to no call. Planter has no use for them.
            return httpx2.Response(405, request=request)
        exchange = EXCHANGE.get(None)
        try:
            response = await super().send(request, **options)
        except httpx2.RequestError as error:
            _remark(exchange, f"{request.url.netloc.decode()} cannot be reached: {error}")
            raise
        if response.headers.get("content-encoding", "identity").lower() != "identity":
            await response.aclose()
            _remark(exchange, "its reply is compressed, which was not asked for")
            raise httpx2.DecodingError("A compressed reply could not be measured as it arrives.")
        if response.is_error:
            advice = "; check its Key" if response.status_code in (401, 403) else ""
            _remark(exchange, f"HTTP {response.status_code}{advice}")
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Weighed(response.stream, exchange)
        return response


class _Weighed(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, exchange: Exchange | None) -> None:
        self._stream, self._exchange = stream, exchange

    async def __aiter__(self) -> AsyncIterator[bytes]:
        scale = Scale()
        async for chunk in self._stream:
            for start in range(0, len(chunk), PIECE_BYTES):
                weight = scale.add(piece := chunk[start : start + PIECE_BYTES])
                if not (self._exchange.fits(weight) if self._exchange else weight <= RECEIPT_BYTES):
                    raise httpx2.ReadError("The reply is too large, or no longer wanted.")
                yield piece
                await asyncio.sleep(0)

    async def aclose(self) -> None:
        await self._stream.aclose()


def _remark(exchange: Exchange | None, remark: str) -> None:
    if exchange:
        exchange.remark = remark
