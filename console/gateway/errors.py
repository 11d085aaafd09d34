"""Planter's own errors, in the form that each protocol's clients know."""

from typing import NamedTuple

from runs.kernel.errors import Refusal, Stop
from runs.kernel.gateway.asked import Wire
from runs.kernel.gateway.exchange import Failure
from runs.kernel.text import Json, encode

_OF_BUDGETS = ("guardrail/token_budget", "host/model_unpriced")
_PASSING = (429, 502, 503)
_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
}


class Told(NamedTuple):
    status: int
    code: str
    message: str
    param: str | None = None

    @classmethod
    def of(cls, failure: Failure) -> Told:
        if isinstance(failure, Refusal):
            return cls(failure.status, failure.code, failure.message, failure.key)
        status = _status_of(failure) if isinstance(failure, Stop) else 502
        return cls(status, failure.code, " ".join(filter(None, [failure.message, failure.hint])))

    @property
    def headers(self) -> list[tuple[bytes, bytes]]:
        headers = [(b"content-type", b"application/json")]
        if self.status in (429, 503):
            headers.append((b"retry-after", b"5"))
        if self.status not in _PASSING:
            headers.append((b"x-should-retry", b"false"))
        if self.status == 401:
            headers.append((b"www-authenticate", b"Bearer"))
        return headers

    def body(self, wire: Wire) -> Json:
        kind = _TYPES.get(self.status, "api_error" if self.status >= 500 else "invalid_request_error")
        error = {"type": kind, "code": self.code, "message": self.message}
        return {"type": "error", "error": error} if wire == "messages" else {"error": error | {"param": self.param}}

    def event(self, wire: Wire) -> bytes:
        """For a stream that has begun. The blank line ends any event that was under way."""
        body = self.body(wire)
        if wire == "responses":  # Its event has these at the top, but OpenAI's SDK raises only for `error`.
            body |= {"type": "error", "code": self.code, "message": self.message, "param": None}
        return b"\n%bdata: %b\n\n" % (b"" if wire == "chat_completions" else b"event: error\n", encode(body))


def _status_of(stop: Stop) -> int:
    if stop.stopped in ("limit", "max_steps", "wall_budget") or stop.code in _OF_BUDGETS:
        return 402
    if stop.stopped == "killed":
        return 403
    return 503 if stop.stopped == "lost" or stop.code == "host/storage_failed" else 500
