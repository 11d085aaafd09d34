"""One attempt at a call to a model server, in whichever protocol it speaks."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import cast

from runs.kernel.documents.host import Credential, Model
from runs.kernel.documents.presets import Protocol
from runs.kernel.messages import Message, Reply, Request
from runs.kernel.providers import anthropic, chat_completions, failures, ollama, responses
from runs.kernel.providers.base import Body, Listener, ModelError
from runs.kernel.providers.client import Client, error_body
from runs.kernel.providers.context_size import look_up_context
from runs.kernel.providers.dialect import Dialect, cache_marks, offer
from runs.kernel.providers.encoder import Encoder
from runs.kernel.providers.framing import parse
from runs.kernel.providers.reader import WRONG_SHAPE, Reader, RejectedCall
from runs.kernel.providers.seals import opening_seal
from runs.kernel.providers.target import Target
from runs.kernel.text import encode
lazy from runs.kernel.providers.transport import Response

DIALECTS: dict[Protocol, Dialect] = {
    "responses": responses.DIALECT,
    "chat_completions": chat_completions.DIALECT,
    "messages": anthropic.DIALECT,
    "ollama": ollama.DIALECT,
}
# Such as thinking that was made under another account's key.
_FOREIGN_THINKING = re.compile(r"invalid.{0,20}signature|signature.{0,20}(invalid|not valid)|invalid.encrypted", re.I)
_TEMPLATE_REFUSED = "Jinja Exception"  # llama.cpp sends this as a fault of its own, with status 500.


class RemoteProvider:
    def __init__(
        self, model: Model, key: str | None, credential: Credential | None, secrets: Mapping[str, str] | None = None
    ) -> None:
        self.target = Target(model, key, credential, secrets)
        self.client = Client(self.target, DIALECTS[self.target.quirks.protocol])
        self._encoders: dict[Protocol, Encoder] = {}
        self._refused_thinking: dict[int, Message] = {}  # By identity.

    def encode(self, request: Request) -> Body:
        target, protocol = self.target, self._protocol_for(request)
        dialect = DIALECTS[protocol]
        if protocol not in self._encoders:
            self._encoders[protocol] = Encoder(partial(dialect.messages, target))
        messages = request.messages
        if self._refused_thinking:
            messages = [replace(m, opaque=None) if id(m) in self._refused_thinking else m for m in messages]
        seal = None
        if target.model.follows_claude:
            seal = opening_seal(target.model.name, offer(target, request)[0], messages)
        pieces, seal = self._encoders[protocol].encode(messages, cache_marks(target, request), seal)
        others = encode(dialect.body(target, request))
        # A conversation may be megabytes, so it is joined only once, with the rest of the body on its two ends.
        pieces = pieces or [b""]
        pieces[0] = b'%b,"%b":[%b' % (others[:-1], dialect.messages_field, pieces[0])
        pieces[-1] += b"]}"
        body = Body(b",".join(pieces))
        body.request = request
        body.protocol = protocol
        body.seal = seal
        return body

    async def context_tokens(self) -> int | None:
        return self.target.model.context_tokens or await look_up_context(self.client)

    async def send(self, body: bytes, listener: Listener) -> Reply:
        body = cast(Body, body)
        reader = DIALECTS[body.protocol].reader(self.target)
        try:
            try:
                await self._exchange(body, reader, listener)
            except RejectedCall as rejected:
                reader.take_rejected(rejected, body.request.tools)
            return reader.reply(body)
        except ModelError as error:
            error.usage = reader.usage
            if body.protocol == "responses" and self.target.may_fall_back and not (error.adjusted or reader.began):
                error.adjusted = self.target.quirks.fall_back(error)
            raise
        finally:
            if body.protocol == "responses" and reader.began:
                self.target.quirks.is_unknown_server = False

    async def model_names(self) -> list[str] | None:
        """As the server spells them. None if what it sent is no list."""
        models = await self.client.models()
        return None if models is None else [model.name for model in models]

    def _protocol_for(self, request: Request) -> Protocol:
        if self.target.may_fall_back and request.max_tokens < responses.LEAST_CAP:
            return "chat_completions"
        return self.target.quirks.protocol

    async def _exchange(self, body: Body, reader: Reader, listener: Listener) -> None:
        url = self.target.url(DIALECTS[body.protocol].chat_path)
        async with await self.client.send(url, body) as response:
            if response.status < 300:
                return await _read(response, reader, listener, body)
            said = await error_body(response)
        with suppress(*WRONG_SHAPE):
            reader.take_usage(said)
        error = reader.refusal(said, response.status, response.headers)
        complaint = failures.complaint_in(said)
        if isinstance(error, ModelError) and (error.status in (400, 404, 422) or _TEMPLATE_REFUSED in complaint):
            error.adjusted = self._adjust(body, complaint)
        raise error

    def _adjust(self, body: Body, complaint: str) -> bool:
        """Whether the request can be put another way."""
        self._encoders.clear()
        if _FOREIGN_THINKING.search(complaint):
            known = len(self._refused_thinking)
            self._refused_thinking |= {id(message): message for message in body.request.messages if message.opaque}
            return len(self._refused_thinking) > known
        return self.target.quirks.adjust(parse(body), complaint)


async def _read(response: Response, reader: Reader, listener: Listener, body: Body) -> None:
    cap = body.request.max_tokens
    while True:
        chunk = await response.read()
        piece = reader.feed(chunk)
        listener.hold(reader.held)
        if reader.is_far_past(cap, len(body)):
            raise failures.overran(reader.target, cap)
        if piece:
            listener.text(piece)
        if not chunk:
            return None
        if reader.done:
            return await response.linger()
