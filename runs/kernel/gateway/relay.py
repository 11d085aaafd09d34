"""A provider that sends a client's own request, and hands the reply's bytes back while a reader watches them."""

import re
from collections.abc import Mapping
from contextlib import suppress

from runs.kernel.documents.keyring import REDACTED, is_secret
from runs.kernel.gateway.asked import as_function_call, chat_calls
from runs.kernel.gateway.exchange import Exchange
from runs.kernel.gateway.outgoing import url_for
from runs.kernel.messages import Reply, Request
from runs.kernel.providers import failures
from runs.kernel.providers.base import Listener, ModelError
from runs.kernel.providers.client import error_body
from runs.kernel.providers.framing import parse
from runs.kernel.providers.reader import WRONG_SHAPE, RejectedCall
from runs.kernel.providers.remote import DIALECTS, RemoteProvider
from runs.kernel.text import Json, encode
lazy from runs.kernel.providers.transport import Response

_PASSED_HEADERS = re.compile(
    rb"content-type|retry-after(-ms)?|x-should-retry|(x-)?request-id|(x|anthropic)-ratelimit-[a-z-]+"
)
_USAGE = re.compile(rb'"usage"\s*:\s*\{')
_LINE_WITH_USAGE = re.compile(rb'^data:(.*"usage"\s*:\s*\{.*)\n(\r?\n)?', re.MULTILINE)
_NOT_AN_ERROR = (
    "model/bad_reply",
    "model/broken_reply",
    "model/too_many_calls",
)  # Planter's findings, not the server's.


class Relay:
    def __init__(self, exchange: Exchange, remote: RemoteProvider, body: bytes, most_tokens: int) -> None:
        asked, target = exchange.asked, remote.target
        self.response_id: str | None = None
        self._exchange, self._remote, self._target = exchange, remote, target
        self._body, self._most_tokens = body, most_tokens
        self._reader = DIALECTS[asked.wire].reader(target)
        self._reader.adapt = {"chat_completions": self._plain_chunk, "responses": self._plain_event}.get(asked.wire)
        self._secrets = [each.encode() for each in (target.key or "", *target.secrets.values()) if is_secret(each)]
        wants_usage = (asked.body.get("stream_options") or {}).get("include_usage")
        self._hides_usage = asked.wire == "chat_completions" and asked.streams and not wants_usage
        self._has_choices = asked.choices > 1
        self._unsent = bytearray()

    def encode(self, request: Request) -> bytes:
        return self._body

    async def context_tokens(self) -> int | None:
        return None

    async def send(self, body: bytes, listener: Listener) -> Reply:
        exchange = self._exchange
        url = url_for(exchange.asked.wire, self._target)
        try:
            async with await self._remote.client.send(url, body, exchange.asked.headers) as response:
                passed = [(name.lower(), value) for name, value in response.headers.raw]
                exchange.headers = [(n, self._scrubbed(v)) for n, v in passed if _PASSED_HEADERS.fullmatch(n)]
                if response.status >= 300:
                    raise self._refusal(response.status, response.headers, await error_body(response))
                return await self._pass_on(response, listener)
        except ModelError as error:
            error.usage = self._reader.usage
            raise

    def _refusal(self, status: int, headers: Mapping[str, str], said: object) -> ModelError:
        with suppress(*WRONG_SHAPE):
            self._reader.take_usage(said)  # type: ignore[arg-type]
        if status >= 400:
            self._exchange.status = status
            self._exchange.tail = self._scrubbed(said.encode() if isinstance(said, str) else encode(said))
        if status in (400, 422) and self._exchange.asked.wire == "chat_completions":
            sent = parse(self._body)
            added = {name: sent[name] for name in {"max_tokens", "stream_options"} & sent.keys()}
            for name in self._exchange.asked.body:
                added.pop(name, None)
            self._target.quirks.adjust(added, failures.complaint_in(said))  # For the client's next try.
        return failures.refused(self._target, status, said, headers)

    async def _pass_on(self, response: Response, listener: Listener) -> Reply:
        reader, streams = self._reader, self._exchange.asked.streams
        while True:
            chunk = await response.read()
            self._unsent += chunk
            piece = self._watch(chunk)
            listener.hold(reader.held + len(self._unsent))
            if reader.is_far_past(self._most_tokens, len(self._body)):
                raise failures.overran(self._target, self._most_tokens)
            if piece:
                listener.text(piece)
            if reader.done or not chunk:
                break
            if streams and b"\n" in chunk:
                await self._write(self._unsent.rfind(b"\n") + 1)
        reply = reader.as_seen()
        if streams:
            await self._write(self._start_of_last_event())
        self._end()
        if chunk:
            await response.linger()
        return reply

    def _watch(self, chunk: bytes) -> str:
        """An error that the server sends inside its reply goes on to the client as it is."""
        try:
            return self._reader.feed(chunk)
        except RejectedCall as rejected:
            self._end()
            raise failures.broken(self._target, f"it rejected the model's call: {rejected}") from None
        except ModelError as error:
            if error.code not in _NOT_AN_ERROR:
                self._end()
            raise

    def _start_of_last_event(self) -> int:
        gap = self._unsent.rfind(b"\n\n", 0, -2)
        return gap + 2 if gap >= 0 else 0

    async def _write(self, size: int) -> None:
        if lines := self._take(size):
            await self._exchange.write(self._exchange, lines)

    def _end(self) -> None:
        tail = self._take(len(self._unsent))
        is_cut_short = self._exchange.asked.streams and tail.strip() and not tail.endswith((b"\n\n", b"\r\n\r\n"))
        self._exchange.tail = tail.rstrip() + b"\n\n" if is_cut_short else tail

    def _take(self, size: int) -> bytes:
        lines = bytes(self._unsent[:size])
        del self._unsent[:size]
        if self._hides_usage and (found := _USAGE.search(lines)):
            start = lines.rfind(b"\n", 0, found.start()) + 1
            lines = lines[:start] + _LINE_WITH_USAGE.sub(_without_usage, lines[start:])
        return self._scrubbed(lines)

    def _scrubbed(self, data: bytes) -> bytes:
        for secret in self._secrets:
            data = data.replace(secret, REDACTED.encode())
        return data

    def _plain_chunk(self, chunk: Json) -> Json:
        """For the reader: the first choice alone, with every kind of call as a function's."""
        if self._has_choices:
            chunk["choices"] = [choice for choice in chunk.get("choices") or () if not choice.get("index")]
        for choice in chunk.get("choices") or ():
            said = choice.get("delta") or choice.get("message") or {}
            if "tool_calls" in said or "function_call" in said:
                said["tool_calls"] = chat_calls(said)
        return chunk

    def _plain_event(self, event: Json) -> Json:
        if "item" in event and event.get("type") == "response.output_item.done":
            event["item"] = as_function_call(event["item"])
        elif (response := event.get("response", event)).get("id") and "type" not in response:
            self.response_id = str(response["id"])
            response["output"] = [as_function_call(item) for item in response.get("output") or ()]
        return event


def _without_usage(line: re.Match[bytes]) -> bytes:
    try:
        chunk = parse(line[1])
        if not chunk.pop("usage", None):
            return line[0]
    except WRONG_SHAPE:
        return line[0]
    return b"data: %b\n%b" % (encode(chunk), line[2] or b"") if chunk.get("choices") or chunk.get("error") else b""
