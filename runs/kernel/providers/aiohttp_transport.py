"""An httpx transport on aiohttp's connections. httpx's own pool slows with the square of the calls in flight.

The package httpx-aiohttp does this job too. But it reports a disconnect after sending as a `ConnectError`, which would
make a billed call look free, and it cannot tell that a body has ended without waiting for more.
"""

import ssl
from base64 import b64encode
from typing import Self, cast

import aiohttp
import httpx
from yarl import URL

CONNECT_SECONDS = 8
# Below the five seconds after which many servers drop an idle connection: a request lost to that race is charged.
IDLE_SECONDS = 4
_CHUNK_BYTES = 16 * 1024
_FAULTS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)


class Untrusted(httpx.ConnectError):
    """No secure connection could be made."""


class Stream(httpx.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    @property
    def has_arrived(self) -> bool:
        """All of it, read or not. Its connection is then free for the next request."""
        return self._response.content.is_eof()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        try:
            chunk = await self._response.content.read(_CHUNK_BYTES)
        except _FAULTS as error:
            raise _translated(error) from None
        if not chunk:
            raise StopAsyncIteration
        return chunk

    async def aclose(self) -> None:
        self._response.release()


class Transport(httpx.AsyncBaseTransport):
    """For one address, and bodies that are in hand. Only a `ConnectError` means that nothing was sent."""

    def __init__(self, session: aiohttp.ClientSession, address: httpx.URL, proxy: httpx.Proxy | None) -> None:
        self._session, self._url = session, URL(str(address), encoded=True)
        self._proxy = str(proxy.url) if proxy else None
        # Through a tunnel, the request's own headers would reach the server and not the proxy.
        self._tunnel_headers = _login(proxy) if address.scheme == "https" else []
        self._more_headers = _login(proxy) if address.scheme == "http" else []

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        [body] = cast(httpx.ByteStream, request.stream)
        try:
            response = await self._session.request(
                request.method,
                self._url,
                headers=request.headers.multi_items() + self._more_headers,
                data=aiohttp.BytesPayload(body) if body else None,
                allow_redirects=False,
                proxy=self._proxy,
                proxy_headers=self._tunnel_headers,
            )
        except _FAULTS as error:
            raise _translated(error) from None
        return httpx.Response(response.status, headers=response.raw_headers, stream=Stream(response))


def new_session(tls: ssl.SSLContext, *, keeps_connections: bool) -> aiohttp.ClientSession:
    if keeps_connections:
        connector = aiohttp.TCPConnector(limit=0, ssl=tls, keepalive_timeout=IDLE_SECONDS)
    else:
        connector = aiohttp.TCPConnector(limit=0, ssl=tls, force_close=True)
    return aiohttp.ClientSession(
        connector=connector,
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_connect=CONNECT_SECONDS),
        auto_decompress=False,
    )


def _login(proxy: httpx.Proxy | None) -> list[tuple[str, str]]:
    if not (proxy and proxy.raw_auth):
        return []
    return [("proxy-authorization", f"Basic {b64encode(b':'.join(proxy.raw_auth)).decode()}")]


def _translated(error: Exception) -> httpx.TransportError:
    """In our own words: aiohttp's may quote a proxy's password."""
    match error:
        case aiohttp.ClientSSLError():
            return Untrusted(str(error.os_error))
        case aiohttp.ClientHttpProxyError():
            return httpx.ConnectError(f"the proxy answered {error.status}")
        case aiohttp.ClientProxyConnectionError():
            return httpx.ConnectError(f"the proxy at {error.host}:{error.port} did not answer")
        case aiohttp.ClientConnectorDNSError():
            return httpx.ConnectError("its name was not found")
        case aiohttp.ConnectionTimeoutError():
            return httpx.ConnectError(f"no connection within {CONNECT_SECONDS} s")
        case aiohttp.ClientConnectorError() | aiohttp.InvalidURL():
            return httpx.ConnectError("nothing accepted the connection")
    return httpx.ReadError("the connection was lost")
