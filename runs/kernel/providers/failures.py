"""Every way in which a model call fails, for every protocol: its class, its words, and the fix."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

from runs.kernel.providers.base import ModelError
from runs.kernel.providers.target import Target
from runs.kernel.text import encode

RAISE_CAP = "Raise limits.llm_request_output_tokens in the manifest, and the model's params.max_tokens if it is set."
_CHECK_ADDRESS = "Check the model's base_url and provider; an OpenAI-compatible address usually ends in /v1."
_TRY_LATER = "Send the message again in a while. If it goes on, look at the server's log or status page."
_CONTEXT_SIZE = re.compile(
    r"(?:maximum (?:context|prompt) length (?:is|of)|context (?:length|size|window) (?:is|of)(?: only)?"
    r"|available context size|n_ctx\W|tokens >|\d \+ \d+ >|limit of|maximum number of tokens allowed)"
    r"[ (:]{0,3}(\d{1,3}(?:,\d{3}){1,2}|\d{3,9})\b",
    re.IGNORECASE,
)


def _fix(target: Target, advice: str | None, otherwise: str) -> str:
    return (advice or otherwise).format(name=target.model.name) + "."


def key_hint(target: Target) -> str:
    credential, title = target.credential, target.preset.title
    if credential and credential.env:
        return f"Set {credential.env} to a valid key in Planter's environment, and start it again."
    if credential and credential.file:
        return f"Put a valid key, alone, in {credential.file}."
    if target.key:
        return f"Enter a valid key for the credential {target.model.credential}, on the model's page."
    variable = target.preset.key_variable
    usual = f", such as one that reads {variable}, where {title} keys are usually kept" if variable else ""
    return f"No key was sent. Give the model a credential in the host policy{usual}."


def fetch_hint(target: Target) -> str:
    return _fix(target, target.preset.fetch, "Check the spelling of {name}, and that this key may use that model")


def tools_hint(target: Target) -> str:
    return _fix(target, target.preset.enable_tools, "Choose a model that can call tools, or turn them on in the server")


def _context_hint(target: Target) -> str:
    widen = _fix(target, target.preset.widen, "Choose a model with a larger context")
    now = f" It is {target.model.context_tokens} now." if target.preset.protocol == "ollama" else ""
    return f"{widen}{now} Or start a new session, or lower the output cap."


@dataclass(frozen=True)
class Kind:
    code: str
    what: str
    hint: Callable[[Target], str]
    words: str | None = None  # A pattern that a server's complaint of this kind matches.
    statuses: tuple[int, ...] = ()
    passing: bool = False


# fmt: off
_NO_CREDIT = Kind(
    "model/no_credit", "has no credit left for this key",
    lambda _: "Add credit, or raise the spending limit, in the provider's billing settings.",
    r"insufficient.(quota|credit|balance|funds)|credit balance|billing.(error|hard.limit|not.active)", (402,))
_RATE_LIMITED = Kind(
    "model/rate_limited", "is limiting the rate of calls",
    lambda _: "Wait and send the message again, lower limits.live_provider_tasks, or ask the provider for more.",
    r"rate.?limit|too many requests|resource.exhausted", (429,), passing=True)
_SERVER_ERROR = Kind("model/server_error", "failed", lambda _: _TRY_LATER, passing=True)
_BAD_REQUEST = Kind(
    "model/bad_request", "refused the request",
    lambda _: "Mend what it names in the model's params, then run `planter models doctor`.")
_KINDS = (
    _NO_CREDIT,
    Kind("model/context_overflow", "cannot fit the conversation in the model's context", _context_hint,
         r"context.(length|size|window|limit)|maximum context|prompt (is )?too long|input token count.{0,40}exceeds"
         r"|reduce the length of the messages|request_too_large", (413,)),
    _RATE_LIMITED,
    Kind("model/bad_key", "refused the key", key_hint,
         r"(invalid|incorrect|valid|missing).(x.)?api.?key|api.?key.(is.)?(not.valid|invalid|expired)"
         r"|authentication.error", (401,)),
    Kind("model/no_tools", "cannot call tools with this model", tools_hint,
         r"not support (tool|function)|support tool use|enable-auto-tool-choice|requires --jinja"
         r"|tool(s| use| calling)\W* (is|are) not supported"),
    Kind("model/not_found", "does not have the model", fetch_hint,
         r"model.not.found|model\b.{0,200}(not found|does not exist|not exist)|(unknown|invalid|no such) model"
         r"|not a valid model|not_found_error.{0,40}model|no models? loaded|no endpoints found"),
    Kind("model/out_of_memory", "has too little memory for the model",
         lambda _: "Choose a smaller model, or a smaller context (params.num_ctx for Ollama).",
         r"requires more system memory|out of memory"),
    Kind("model/overloaded", "is busy or still loading", lambda _: _TRY_LATER,
         r"overloaded|loading model", (503, 529), passing=True),
    Kind("model/forbidden", "does not let this key make the call",
         lambda target: f"Check the key's permissions and region with the provider. {key_hint(target)}", None, (403,)),
    Kind("model/wrong_address", "has no such route", lambda target: f"{_CHECK_ADDRESS} {fetch_hint(target)}",
         r"unexpected endpoint", (404, 405)),
    Kind("model/wrong_address", "answered with a redirect, which Planter never follows",
         lambda _: "Set the model's base_url to the final address.", None, (301, 302, 303, 307, 308)),
)
# fmt: on


def refused(target: Target, status: int | None, body: object, retry_after: str | None = None) -> ModelError:
    """An error that a server sent, as its status or, with no status, inside a reply that had begun."""
    wait = _seconds(retry_after)
    kind = _kind_of(complaint_in(body), status or _status_in(body))
    if kind is _NO_CREDIT and status == 402 and wait is not None:
        kind = _RATE_LIMITED
    said = target.quote(_words_in(body))
    return ModelError(
        kind.code,
        f"{_server(target)} {kind.what}" + (f" (HTTP {status})" if status else "") + (f": {said}" if said else "."),
        kind.hint(target),
        status,
        never_ran=status is not None and 400 <= status < 500 and status not in (408, 499),
        passing=kind.passing,
        retry_after=wait,
        context_tokens=_context_named(complaint_in(body)) if kind.code == "model/context_overflow" else None,
    )


def complaint_in(body: object) -> str:
    """All that an error says, its type and code too."""
    return (body if isinstance(body, str) else encode(body).decode())[:4000]


def _kind_of(complaint: str, status: int | None) -> Kind:
    by_words = (kind for kind in _KINDS if kind.words and re.search(kind.words, complaint, re.IGNORECASE))
    by_status = (kind for kind in _KINDS if status in kind.statuses)
    passing = status is None or status >= 500 or status in (408, 409, 425, 499)
    return next(by_words, None) or next(by_status, _SERVER_ERROR if passing else _BAD_REQUEST)


def _context_named(complaint: str) -> int | None:
    found = _CONTEXT_SIZE.search(complaint)
    return int(found[1].replace(",", "")) or None if found else None


def _innermost(body: object) -> object:
    """Errors come as text, as an object, under `error`, or in a list."""
    while True:
        if isinstance(body, list) and body:
            body = body[0]
        elif isinstance(body, dict) and body.get("error") and "message" not in body:
            body = body["error"]
        else:
            return body


def _words_in(body: object) -> str:
    error = _innermost(body)
    words = error.get("message") or error.get("detail") or error if isinstance(error, dict) else error
    return words if isinstance(words, str) else encode(words).decode()


def _status_in(body: object) -> int | None:
    error = _innermost(body)
    if not isinstance(error, dict):
        return None
    code = error.get("code")
    return code if isinstance(code, int) else 400 if error.get("type") == "invalid_request_error" else None


def _seconds(retry_after: str | None) -> float | None:
    """The header is a number of seconds, or a date."""
    if retry_after and re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", retry_after):
        return float(retry_after)
    try:
        return max(0.0, parsedate_to_datetime(retry_after or "").timestamp() - time.time())
    except (ValueError, OverflowError):
        return None


def _server(target: Target) -> str:
    return f"{target.preset.title if target.preset.base_url else 'The model server'} at {target.address}"


def unreachable(target: Target, why: str) -> ModelError:
    start = _fix(target, target.preset.start, "Check that the server is up, and that this machine can reach it")
    hint = f"{start} If it is not at {target.address}, correct the model's base_url."
    message = f"{_server(target)} could not be reached: {why}."
    return ModelError("model/unreachable", message, hint, never_ran=True, passing=True)


def untrusted(target: Target, why: str) -> ModelError:
    hint = "For a private certificate authority, set SSL_CERT_FILE. For a server without TLS, use http:// in base_url."
    message = f"{_server(target)} gave no secure connection: {target.quote(why)}"
    return ModelError("model/unreachable", message, hint, never_ran=True)


def bad_address(target: Target) -> ModelError:
    message = f"{target.address}, or the proxy for it, is not a usable address."
    hint = "Check the model's base_url, and that HTTPS_PROXY and ALL_PROXY, if set, name an HTTP proxy."
    return ModelError("model/wrong_address", message, hint, never_ran=True)


def unsendable_key(target: Target) -> ModelError:
    message = "The key holds a character that no key has, such as a curly quote."
    return ModelError("model/bad_key", message, key_hint(target), never_ran=True)


def broken(target: Target, how: str) -> ModelError:
    return ModelError("model/broken_reply", f"{_server(target)} did not finish: {how}.", _TRY_LATER, passing=True)


def malformed(target: Target) -> ModelError:
    return ModelError("model/bad_reply", f"{_server(target)} sent something that is not a reply.", _CHECK_ADDRESS)


def filtered(target: Target) -> ModelError:
    hint = "Reword the message, or choose another model."
    return ModelError("model/filtered", f"{_server(target)} stopped the reply with its content filter.", hint)


def empty(target: Target, *, cut: bool) -> ModelError:
    if cut:
        return ModelError("model/output_cap", "The model reached its output cap before it began to answer.", RAISE_CAP)
    hint = "Send the message again. If it goes on, run `planter models doctor`; the model may be too weak."
    return ModelError("model/empty_reply", f"{_server(target)} sent an empty reply.", hint)
