"""HTTP to model servers: httpx's transport layer, without the client's cookies, auth and redirects."""

import asyncio
from contextlib import suppress
from typing import Self, cast
from urllib.request import getproxies_environment, proxy_bypass

import httpx

from runs.kernel.providers import failures
from runs.kernel.providers.addresses import is_in_range, is_loopback
from runs.kernel.providers.aiohttp_transport import Stream, Transport, Untrusted, new_session
from runs.kernel.providers.base import ModelError
from runs.kernel.providers.target import Target

LINGER_SECONDS = 0.1  # After a reply's last event, for the end of the response, which frees the connection.
_TLS = httpx.create_ssl_context()


class Response:
    """Its head has come. Leaving `async with` before the end of its body closes the connection."""

    def __init__(self, target: Target, head: httpx.Response) -> None:
        self.status, self.headers = head.status_code, head.headers
        self._target = target
        self._stream = cast(Stream, head.stream)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stream.aclose()

    async def read(self) -> bytes:
        """What has come since the last read. Nothing, at the end."""
        try:
            return await anext(self._stream, b"")
        except httpx.TransportError as error:
            raise _as_model_error(self._target, error) from None

    async def linger(self) -> None:
        """The reply is whole, so nothing that happens to the connection now can spoil it."""
        if self._stream.has_arrived:
            return
        with suppress(Exception):
            async with asyncio.timeout(LINGER_SECONDS):
                async for _ in self._stream:
                    pass


class Pool:
    def __init__(self) -> None:
        self._keeping = new_session(_TLS, keeps_connections=True)
        # Apart, or a server that drops its connections would get the one that was kept before that was known.
        self._closing = new_session(_TLS, keeps_connections=False)
        self._routes: dict[tuple[str, bool], tuple[httpx.URL, Transport]] = {}

    async def send(self, target: Target, url: str, headers: dict[str, str], body: bytes | None) -> Response:
        """No body makes it a GET."""
        address, transport = self._routes.get((url, target.quirks.keeps_connections)) or self._route(target, url)
        method = "GET" if body is None else "POST"
        # As a stream, httpx leaves the host and the length to aiohttp, and makes no copy.
        request = httpx.Request(method, address, headers=headers, stream=httpx.ByteStream(body or b""))
        request.headers.encoding = "ascii"
        try:
            return Response(target, await transport.handle_async_request(request))
        except httpx.TransportError as error:
            raise _as_model_error(target, error) from None

    async def close(self) -> None:
        await self._keeping.close()
        await self._closing.close()

    def _route(self, target: Target, url: str) -> tuple[httpx.URL, Transport]:
        try:
            address = httpx.URL(url)
            address.raw_host.decode().encode("idna")  # The resolver would raise on an empty or overlong label.
            proxy = proxy_for(address)
        except httpx.InvalidURL, ValueError:
            raise failures.bad_address(target) from None
        keeps = target.quirks.keeps_connections
        transport = Transport(self._keeping if keeps else self._closing, address, proxy)
        self._routes[url, keeps] = address, transport
        return address, transport


def proxy_for(address: httpx.URL) -> httpx.Proxy | None:
    """As HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY say. No proxy could reach this machine's loopback."""
    proxies = getproxies_environment()
    proxy = proxies.get(address.scheme) or proxies.get("all")
    if not proxy or is_loopback(address.host) or proxy_bypass(address.netloc.decode()):
        return None
    if any(is_in_range(address.host, entry) for entry in proxies.get("no", "").replace(",", " ").split()):
        return None
    if proxy.startswith("socks"):
        raise ValueError("aiohttp speaks to HTTP proxies alone")
    return httpx.Proxy(proxy if "://" in proxy else f"http://{proxy}")


def _as_model_error(target: Target, error: httpx.TransportError) -> ModelError:
    if isinstance(error, Untrusted):
        return failures.untrusted(target, str(error))
    if isinstance(error, httpx.ConnectError):
        return failures.unreachable(target, str(error))
    return failures.broken(target, str(error))
