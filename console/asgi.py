"""What serves each connection. The API and static files skip the middleware that pages need."""

from typing import Any

from django.core.handlers.asgi import ASGIHandler

from console.api.handler import serve_api
from console.gateway import door
from console.server.sockets import serve_socket
from console.server.static_files import serve_static

serve_page = ASGIHandler()


async def application(scope: Any, receive: Any, send: Any) -> None:
    if scope["type"] == "websocket":
        await serve_socket(scope, receive, send)
    elif scope["path"] in door.PATHS:
        await door.Door(scope, receive, send).serve()
    elif scope["path"].startswith("/v1/") and scope["path"] != "/v1/docs":
        await serve_api(scope, receive, send)
    elif scope["path"].startswith("/static/"):
        await serve_static(scope, receive, send)
    else:
        await serve_page(scope, receive, send)
