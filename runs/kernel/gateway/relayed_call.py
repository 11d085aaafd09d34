"""The gate's model call, for a request that a client has written itself."""

import asyncio
from typing import cast

from runs.kernel.gate.deadline import Deadline
from runs.kernel.gate.gate import Gate
from runs.kernel.gate.model_call import ModelCall
from runs.kernel.gate.models import output_cap
from runs.kernel.gate.reservation import rooms
from runs.kernel.gateway.bounds import Bound
from runs.kernel.gateway.exchange import Exchange
from runs.kernel.gateway.outgoing import body_for, cap_for
from runs.kernel.gateway.relay import Relay
from runs.kernel.messages import Reply, Request
from runs.kernel.providers.base import ModelError
from runs.kernel.providers.remote import RemoteProvider
from runs.kernel.record.prices import prices_for
from runs.kernel.record.transcript import Branch

_FOR_AN_HOUR = b'"ttl":"1h"'  # In a text, its quotes would be escaped.


class RelayedCall(ModelCall):
    """One attempt: it raises `ModelError`, and the client decides whether to try again."""

    def __init__(self, gate: Gate, branch: Branch, exchange: Exchange, bound: Bound, step: int) -> None:
        asked = exchange.asked
        super().__init__(gate, branch, exchange.alias, asked.messages, asked.tools, step=step, bound=bound)
        self._exchange = exchange
        branch.is_new = False  # Its messages are in the transcript already.

    @property
    def response_id(self) -> str | None:
        return self._relay.response_id

    @property
    def charged_tokens(self) -> int:
        return self._receipt.charged_tokens

    def _prepare(self) -> None:
        asked, remote = self._exchange.asked, cast(RemoteProvider, self._provider)
        cap = cap_for(asked, output_cap(self.gate, self._model))
        body = body_for(asked, remote.target, cap, is_capped=bool(rooms(self.gate)))
        self._request = Request(self.messages, cap * asked.choices, self.tools)
        self._provider = self._relay = Relay(self._exchange, remote, body, self._request.max_tokens)
        self._prices = prices_for(self._model, caches_for_an_hour=_FOR_AN_HOUR in body)

    async def _with_retries(self, deadline: Deadline) -> Reply:
        try:
            return await self._attempt(deadline)
        except ModelError as error:
            self._record_error(error, will_retry=False)
            raise
        except asyncio.CancelledError:
            if self._exchange.has_hung_up and hasattr(self, "_sent_at") and not self.gate.run.halted_by:
                self._record_error(hung_up(), will_retry=False)
            raise


def hung_up() -> ModelError:
    hint = "If it gave up waiting, raise the timeout in the agent's own program."
    return ModelError("gateway/hung_up", "The client hung up before the reply had ended.", hint)
