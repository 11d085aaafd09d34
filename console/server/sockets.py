"""Routes WebSockets, and refuses any that another site's page has opened."""

from typing import Any

from channels.routing import URLRouter
from django.conf import settings
from django.http.request import split_domain_port, validate_host
from django.urls import re_path

from playground.repl_socket import ReplSocket
from runs.kernel.text import Json
from runs.web.socket import RunSocket


async def _refuse(scope: Json, receive: Any, send: Any) -> None:
    await receive()
    await send({"type": "websocket.close"})


_router = URLRouter(
    [
        re_path(r"^runs/(?P<run_id>[0-9a-f]{32})/socket/$", RunSocket.as_asgi()),
        re_path(r"^playground/repl/socket/$", ReplSocket.as_asgi()),
        re_path("", _refuse),  # type: ignore[arg-type]
    ]
)


def _is_own_origin(headers: dict[bytes, bytes]) -> bool:
    """The port counts too, which Channels' own validator leaves out: cookies go to every port of a host."""
    origin, host = (headers.get(name, b"").decode("latin-1") for name in (b"origin", b"host"))
    if settings.PLNT.url and origin == settings.PLNT.url:
        return True
    return origin in (f"http://{host}", f"https://{host}") and validate_host(
        split_domain_port(host)[0], settings.ALLOWED_HOSTS
    )


async def serve_socket(scope: Json, receive: Any, send: Any) -> None:
    await (_router if _is_own_origin(dict(scope["headers"])) else _refuse)(scope, receive, send)
