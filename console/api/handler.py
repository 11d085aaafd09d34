"""Serves /v1 on the event loop, with no middleware and no thread of its own: its routes take a token, not a cookie."""

import io
import logging
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import Any

from django.conf import settings
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpResponse
from django.urls import Resolver404, get_resolver

from runs import db
from runs.access import Caller
from runs.config.cache import ConfigCache
from runs.kernel.errors import Refusal
from runs.kernel.text import Json, encode
from runs.web.stream import StreamConsumer

logger = logging.getLogger(__name__)
Receive = Callable[[], Awaitable[Json]]


class ApiRequest(ASGIRequest):
    auth: Caller
    snapshot: ConfigCache
    held: ExitStack  # Closed when the response, or its stream, has ended.


class Stream(HttpResponse):
    """A route's way to hand its connection to the stream consumer."""

    def __init__(self, consumer: StreamConsumer) -> None:
        super().__init__()
        self.consumer = consumer


def json_response(body: object, status: int = 200) -> HttpResponse:
    return HttpResponse(encode(body), "application/json", status)


def error_response(refusal: Refusal) -> HttpResponse:
    response = json_response({"error": {"code": refusal.code, "message": refusal.message}}, refusal.status)
    if refusal.status in (429, 503):
        response["Retry-After"] = "5"
    if refusal.status == 401:
        response["WWW-Authenticate"] = "Bearer"
    return response


async def serve_api(scope: Json, receive: Receive, send: Callable[[Json], Awaitable[None]]) -> None:
    with ExitStack() as held:
        response = await _respond(scope, receive, held)
        if isinstance(response, Stream):
            await response.consumer(scope, receive, send)
            return
    headers = [(name.encode(), value.encode()) for name, value in response.items()]
    headers += [(b"content-length", b"%d" % len(response.content)), (b"x-content-type-options", b"nosniff")]
    await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
    await send({"type": "http.response.body", "body": response.content})


async def _respond(scope: Json, receive: Receive, held: ExitStack) -> HttpResponse:
    try:
        return await _route(ApiRequest(scope, await read_body(receive)), held)
    except Refusal as refusal:
        return error_response(refusal)
    except db.UNAVAILABLE as error:
        logger.error("The database cannot be used: %s", error)
        return error_response(Refusal("host/storage_failed", "The database is locked, full or out of reach.", 503))
    except Exception:
        logger.exception("%s %r failed", scope["method"], scope["path"])
        return error_response(Refusal("internal_error", "Planter itself failed. Its log has the details.", 500))


async def read_body(receive: Receive) -> io.BytesIO:
    body, message = io.BytesIO(), {"more_body": True}
    while message.get("more_body"):
        message = await receive()
        body.write(message.get("body", b""))  # type: ignore[arg-type]
        if body.tell() > settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
            raise Refusal("request/too_large", "The request is larger than 8 MB.", 413)
    body.seek(0)
    return body


async def _route(request: ApiRequest, held: ExitStack) -> HttpResponse:
    try:
        if not request.path.isprintable():
            raise Resolver404
        match = request.resolver_match = get_resolver("console.api.urls").resolve(request.path)
    except Resolver404:
        raise Refusal("not_found", "There is no such route. /v1/docs lists them.", 404) from None
    request.held = held
    response: Any = match.func(request, **match.kwargs)
    ready: HttpResponse = response if isinstance(response, HttpResponse) else await response
    if ready.status_code == 405:
        allowed = ready["Allow"]
        ready = error_response(Refusal("request/wrong_method", f"This route takes {allowed}.", 405))
        ready["Allow"] = allowed
    return ready
