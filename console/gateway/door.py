"""The gateway's routes, straight on ASGI: a reply's pieces go out as they come, and a hang-up is seen at once."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable

from console.api.auth import holder_of
from console.api.handler import Receive, read_body
from console.gateway.errors import Told
from runs import db
from runs.access import Caller
from runs.config.cache import ConfigCache
from runs.config.tenants import key_digest
from runs.gateway.routing import Arrival
from runs.gateway.terms import Offer, offer_to
from runs.kernel.errors import Refusal
from runs.kernel.gateway.asked import ROUTES, Wire, read_request
from runs.kernel.gateway.exchange import Exchange
from runs.kernel.gateway.outgoing import wires_of
from runs.kernel.text import Json, clean, encode
from runs.runner.consumer import runner

logger = logging.getLogger(__name__)
MODELS = "/v1/models"
NAME_CHARACTERS = 200
_WIRES = {path: wire for wire, path in ROUTES.items()}
PATHS = frozenset({*_WIRES, MODELS})
_FORWARDED = ("anthropic-version", "anthropic-beta", "openai-beta")
_SDK = re.compile(r"(?:Async)?(OpenAI|Anthropic)")
_ALWAYS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff"), (b"x-accel-buffering", b"no")]
_JSON = [(b"content-type", b"application/json")]


class Door:
    """For one request."""

    def __init__(self, scope: Json, receive: Receive, send: Callable[[Json], Awaitable[None]]) -> None:
        self._scope, self._receive, self._send = scope, receive, send
        self._headers: dict[str, str] = {}
        for name, value in scope["headers"]:
            key, text = name.decode("latin-1"), value.decode(errors="replace").strip()
            self._headers[key] = f"{self._headers[key]},{text}" if key in self._headers else text
        usual: Wire = "messages" if "anthropic-version" in self._headers else "chat_completions"
        self._wire = _WIRES.get(scope["path"], usual)
        self._run_id: str | None = None
        self._has_begun = False

    async def serve(self) -> None:
        try:
            await self._answer()
        except Refusal as refusal:
            await self._tell(Told.of(refusal))
        except db.UNAVAILABLE as error:
            logger.error("The database cannot be used: %s", error)
            await self._tell(Told(503, "host/storage_failed", "The database is locked, full or out of reach."))
        except Exception:
            logger.exception("%s failed", self._scope["path"])
            await self._tell(Told(500, "internal_error", "Planter itself failed. Its log has the details."))

    async def _answer(self) -> None:
        method = "GET" if self._scope["path"] == MODELS else "POST"
        if self._scope["method"] != method:
            raise Refusal("request/wrong_method", f"This route takes {method}.", 405)
        snapshot = await ConfigCache.read()
        caller, offer = await self._admit(snapshot)
        if method == "GET":
            await self._end(200, _JSON, encode(_listing(offer)))
            return
        asked = read_request(self._wire, (await read_body(self._receive)).getvalue(), self._forwarded())
        exchange = Exchange(asked, offer.alias_of(asked.body["model"]), caller.id, self._write)
        traceparent = self._headers.get("traceparent")
        await self._relay(Arrival(exchange, caller, offer, snapshot, self._name(), self._client(), traceparent))

    async def _admit(self, snapshot: ConfigCache) -> tuple[Caller, Offer]:
        caller = await snapshot.aread(holder_of, key_digest(self._token()))
        if caller.is_admin:
            raise Refusal("gateway/tenant_key_needed", "The gateway takes a tenant's key, not the admin token.", 403)
        offer = await snapshot.aread(offer_to, *caller.tenants)
        if not offer.is_on:
            message = f"The gateway is off for {offer.tenant}. An administrator can turn it on, on the tenant's page."
            raise Refusal("gateway/off", message, 403)
        return caller, offer

    def _token(self) -> str:
        """A client may send both headers, one of them from a variable that is left over in its environment."""
        scheme, _, bearer = self._headers.get("authorization", "").partition(" ")
        tokens = [bearer.strip() if scheme.lower() == "bearer" else "", self._headers.get("x-api-key", "")]
        if not any(tokens):
            raise Refusal("auth/missing", "Send a tenant's key as a bearer token, or in the header x-api-key.", 401)
        return max(filter(None, tokens), key=lambda token: token.startswith("plnt_"))

    def _forwarded(self) -> dict[str, str]:
        headers = {name: self._headers[name] for name in _FORWARDED if name in self._headers}
        for name, value in headers.items():
            if not (value.isascii() and value.isprintable()):
                raise Refusal("request/invalid", f"{name}: must be plain ASCII text.", 400, key=name)
        return headers

    def _name(self) -> str | None:
        name = clean(self._headers.get("planter-run", ""))
        if len(name) > NAME_CHARACTERS:
            raise Refusal("request/invalid", f"Planter-Run: must have at most {NAME_CHARACTERS} characters.", 400)
        return name or None

    def _client(self) -> str:
        product = clean(self._headers.get("user-agent", "")).partition("/")[0][:60]
        return f"{sdk[1]} SDK" if (sdk := _SDK.fullmatch(product)) else product or "unknown client"

    async def _relay(self, arrival: Arrival) -> None:
        exchange = arrival.exchange
        runner().spawn(arrival.see_through())
        gone = asyncio.ensure_future(self._receive())
        gone.add_done_callback(lambda _: exchange.hang_up())
        try:
            await exchange.released.wait()
        finally:
            gone.cancel()
        self._run_id = exchange.run_id
        if exchange.tail is not None:
            await self._end(exchange.status, exchange.headers, exchange.tail)
        elif exchange.failure:
            await self._tell(Told.of(exchange.failure))

    async def _write(self, exchange: Exchange, piece: bytes) -> None:
        if not self._has_begun:
            self._run_id = exchange.run_id
            await self._begin(exchange.status, exchange.headers)
        await self._send({"type": "http.response.body", "body": piece, "more_body": True})

    async def _begin(self, status: int, headers: list[tuple[bytes, bytes]]) -> None:
        self._has_begun = True
        run = [(b"planter-run-id", self._run_id.encode())] if self._run_id else []
        await self._send({"type": "http.response.start", "status": status, "headers": [*headers, *run, *_ALWAYS]})

    async def _end(self, status: int, headers: list[tuple[bytes, bytes]], body: bytes) -> None:
        if not self._has_begun:
            await self._begin(status, [*headers, (b"content-length", b"%d" % len(body))])
        await self._send({"type": "http.response.body", "body": body})

    async def _tell(self, told: Told) -> None:
        body = told.event(self._wire) if self._has_begun else encode(told.body(self._wire))
        await self._end(told.status, told.headers, body)


def _listing(offer: Offer) -> Json:
    """With the fields of both OpenAI's list and Anthropic's."""
    for_both = {"object": "model", "created": 0, "type": "model", "created_at": "1970-01-01T00:00:00Z"}
    models = [
        {"id": alias, "display_name": model.name, "owned_by": model.provider, **for_both}
        | {"routes": [ROUTES[wire] for wire in wires_of(model)]}
        for alias, model in offer.models.items()
    ]
    ends = {"first_id": next(iter(offer.models), None), "last_id": next(reversed(offer.models), None)}
    return {"object": "list", "data": models, "has_more": False} | ends
