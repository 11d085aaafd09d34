"""HTTP to model servers: httpx's transport on aiohttp, without the client's cookie, auth and redirect layers."""

import asyncio
from contextlib import suppress
from typing import Self, cast
from urllib.request import getproxies_environment, proxy_bypass

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from runs.kernel.providers import failures
from runs.kernel.providers.addresses import is_in_range, is_loopback
from runs.kernel.providers.base import ModelError
from runs.kernel.providers.target import Target

CONNECT_SECONDS = 8
# Below the five seconds after which many servers drop an idle connection: a request lost to that race is charged.
IDLE_SECONDS = 4
LINGER_SECONDS = 0.1  # After a reply's last event, for the end of the response, which frees the connection.
_EXTENSIONS = {"timeout": {"connect": CONNECT_SECONDS}}
_FAULTS = (httpx.TransportError, aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
_NEVER_CONNECTED = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
    aiohttp.InvalidURL,
)
_TLS = httpx.create_ssl_context()


class Response:
    """Its head has come. Leaving `async with` before the end of its body closes the connection."""

    def __init__(self, target: Target, head: httpx.Response) -> None:
        self.status, self.headers = head.status_code, head.headers
        self._target = target
        self._stream = cast(httpx.AsyncByteStream, head.stream)
        self._chunks = aiter(self._stream)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stream.aclose()

    async def read(self) -> bytes:
        """What has come since the last read. Nothing, at the end."""
        try:
            return await anext(self._chunks, b"")
        except _FAULTS as error:
            raise _as_model_error(self._target, error) from None

    async def linger(self) -> None:
        """The reply is whole, so nothing that happens to the connection now can spoil it."""
        with suppress(Exception):
            async with asyncio.timeout(LINGER_SECONDS):
                async for _ in self._chunks:
                    pass


class Pool:
    def __init__(self) -> None:
        self._keeping = _session(aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_SECONDS, ssl=_TLS))
        # Apart, or a server that drops its connections would get the one that was kept before that was known.
        self._closing = _session(aiohttp.TCPConnector(limit=0, force_close=True, ssl=_TLS))
        self._routes: dict[tuple[str, bool], tuple[httpx.URL, AiohttpTransport]] = {}

    async def send(self, target: Target, url: str, headers: dict[str, str], body: bytes | None) -> Response:
        """No body makes it a GET."""
        address, transport = self._routes.get((url, target.quirks.keeps_connections)) or self._route(target, url)
        method = "GET" if body is None else "POST"
        # A stream that has been read: httpx then leaves the host and the length to aiohttp.
        content = httpx.ByteStream(body or b"")
        request = httpx.Request(method, address, headers=headers, stream=content, extensions=_EXTENSIONS)
        request.read()
        try:
            return Response(target, await transport.handle_async_request(request))
        except _FAULTS as error:
            raise _as_model_error(target, error) from None

    async def close(self) -> None:
        await self._keeping.close()
        await self._closing.close()

    def _route(self, target: Target, url: str) -> tuple[httpx.URL, AiohttpTransport]:
        try:
            address = httpx.URL(url)
            address.raw_host.decode().encode("idna")  # The resolver would raise on an empty or overlong label.
            proxy = proxy_for(address)
        except (httpx.InvalidURL, ValueError):
            raise failures.bad_address(target) from None
        keeps = target.quirks.keeps_connections
        transport = AiohttpTransport(verify=_TLS, proxy=proxy, client=self._keeping if keeps else self._closing)
        self._routes[url, keeps] = address, transport
        return address, transport


def _session(connector: aiohttp.TCPConnector) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())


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


def _as_model_error(target: Target, error: Exception) -> ModelError:
    # The transport calls even a late disconnect a ConnectError; only aiohttp's own error tells them apart.
    cause = error.__cause__ if isinstance(error, httpx.TransportError) else error
    if isinstance(cause, aiohttp.ClientSSLError):
        return failures.untrusted(target, str(cause.os_error))
    if isinstance(cause, _NEVER_CONNECTED):
        return failures.unreachable(target, _why_unreachable(cause))
    return failures.broken(target, "the connection was lost")


def _why_unreachable(error: Exception) -> str:
    """In our own words: aiohttp's may quote a proxy's password."""
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status}"
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return f"the proxy at {error.host}:{error.port} did not answer"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its name was not found"
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return f"no connection within {CONNECT_SECONDS} s"
    return "nothing accepted the connection"
