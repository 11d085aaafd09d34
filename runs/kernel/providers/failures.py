"""Every way in which a model call fails, for every protocol: its class, its words, and the fix."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from runs.kernel.providers.base import ModelError
from runs.kernel.providers.target import Target
from runs.kernel.providers.waits import asked_wait
from runs.kernel.text import encode

RAISE_CAP = (
    "Raise limits.llm_request_output_tokens in the manifest, "
    "and the Output cap (params.max_tokens) on the model's page if it is set."
)
_OVERFLOW = "model/context_overflow"
_CHECK_ADDRESS = "Check the Provider and Address (base_url) on the model's page; an address often ends in /v1."
_TRY_LATER = "Send the message again in a while. If it goes on, look at the server's log or status page."
_CONTEXT_SIZE = re.compile(
    r"(?:maximum (?:context|prompt) length (?:is|of)|context (?:length|size|window) (?:is|of)(?: only)?"
    r"|available context size|n_ctx\W|tokens >|\d \+ \d+ >|limit of|limit(?=:? \d+, requested)"
    r"|maximum number of tokens allowed)"
    r"[ (:]{0,3}(\d{1,3}(?:,\d{3}){1,2}|\d{3,9})\b",
    re.IGNORECASE,
)


def _fix(target: Target, advice: str | None, otherwise: str) -> str:
    return (advice or otherwise).format(name=target.model.name) + "."


def key_hint(target: Target) -> str:
    credential = target.credential
    if credential and credential.env:
        return f"Set {credential.env} to a valid key in Planter's environment, and start it again."
    if credential and credential.file:
        return f"Put a valid key, alone, in {credential.file}."
    if target.key:
        return "Enter a valid key under Key, on the model's page."
    variable = target.preset.key_variable
    usual = f", such as the variable {variable}" if variable else ""
    return f"No key was sent. Choose one under Key, on the model's page{usual}."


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
    lambda _: "Change what it names, on the model's page or in its params, then check the model again.")
_OVERLOADED = Kind(
    "model/overloaded", "is busy or still loading", lambda _: _TRY_LATER,
    r"overloaded|loading model|over capacity|capacity.exceeded|high demand|(server|too).{0,10}\bbusy",
    (529,), passing=True)
_KINDS = (
    _NO_CREDIT,
    # No wait helps a request that is larger than a whole minute's allowance.
    Kind(_OVERFLOW, "allows this key fewer tokens a minute than one request needs",
         lambda _: "Lower the output cap, start a new session, or ask the provider for a higher rate limit.",
         r"request too large.{0,300}(tokens per min|\bI?TPM\b)"),
    Kind("model/price_too_low", "has no route to the model at the price in its tariff",
         lambda _: "Raise the prices on the model's page: OpenRouter is told to use no route that costs more.",
         r"no endpoints found.{0,80}price"),
    Kind(_OVERFLOW, "cannot fit the conversation in the model's context", _context_hint,
         r"context.(length|size|window|limit)|maximum context|prompt (is )?too long|input token count.{0,40}exceeds"
         r"|input is too long|maximum prompt length|reduce the length of the messages|request_too_large", (413,)),
    _RATE_LIMITED,
    Kind("model/bad_key", "refused the key", key_hint,
         r"(invalid|incorrect|valid|missing).(x.)?api.?key|api.?key.(is.)?(not.valid|invalid|expired)"
         r"|authentication.error", (401,)),
    Kind("model/no_tools", "cannot call tools with this model", tools_hint,
         r"not support (tool|function)|support tool use|enable-auto-tool-choice|requires --jinja"
         r"|tool(s| use| calling)\W* (is|are) not supported"),
    Kind("model/not_found", "does not have the model", fetch_hint,
         r"model.not.found|model\b.{0,200}(not found|does not exist|not exist)|(unknown|invalid|no such) model"
         r"|deploymentnotfound|model identifier is invalid|decommissioned"
         r"|not a valid model|not_found_error.{0,40}model|no models? loaded|no endpoints found"),
    Kind("model/out_of_memory", "has too little memory for the model",
         lambda _: "Choose a smaller model, or lower the Context size on the model's page.",
         r"requires more system memory|out of memory"),
    _OVERLOADED,
    # A proxy says 503 too, even after the model has begun, so the status alone does not make the call free.
    Kind("model/overloaded", "is unavailable", lambda _: _TRY_LATER, None, (503,), passing=True),
    Kind("model/forbidden", "does not let this key make the call",
         lambda target: f"Check the key's permissions and region with the provider. {key_hint(target)}", None, (403,)),
    Kind("model/wrong_address", "has no such route", lambda target: f"{_CHECK_ADDRESS} {fetch_hint(target)}",
         r"unexpected endpoint", (404, 405)),
    Kind("model/wrong_address", "answered with a redirect, which Planter never follows",
         lambda _: "Enter the final Address (base_url) on the model's page.", None, (301, 302, 303, 307, 308)),
)
# fmt: on


def refused(
    target: Target,
    status: int | None,
    body: object,
    headers: Mapping[str, str] | None = None,
    *,
    has_output: bool = False,
) -> ModelError:
    """An error that a server sent, as its status or, with no status, inside a reply that had begun."""
    headers = headers or {}
    complaint = complaint_in(body)
    wait = asked_wait(headers, complaint)
    kind = _kind_of(complaint, status or _status_in(body))
    if kind is _NO_CREDIT and status == 402 and wait is not None:
        kind = _RATE_LIMITED
    may_be_busy = status is None or status in (402, 429) or status >= 500
    busy = kind in (_RATE_LIMITED, _OVERLOADED) and may_be_busy and not has_output
    said = target.quote(_words_in(body))
    return ModelError(
        kind.code,
        f"{_server(target)} {kind.what}" + (f" (HTTP {status})" if status else "") + (f": {said}" if said else "."),
        kind.hint(target),
        status,
        never_ran=busy or (status is not None and 400 <= status < 500 and status not in (408, 499)),
        passing={"true": True, "false": False}.get(headers.get("x-should-retry", ""), kind.passing),
        busy=busy,
        retry_after=wait,
        context_tokens=_context_named(complaint) if kind.code == _OVERFLOW else None,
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


def rejected_call_in(body: object) -> str:
    error = _innermost(body)
    written = error.get("failed_generation") if isinstance(error, dict) else None
    return f"{written} ({_words_in(body)})" if written else _words_in(body)


def _status_in(body: object) -> int | None:
    error = _innermost(body)
    if not isinstance(error, dict):
        return None
    code = error.get("code")
    if isinstance(code, int):
        return code
    return 400 if error.get("type") == "invalid_request_error" or code == "invalid_prompt" else None


def _server(target: Target) -> str:
    return (
        f"{'The model server' if target.model.provider == 'openai-compat' else target.preset.title} at {target.address}"
    )


def unreachable(target: Target, why: str) -> ModelError:
    start = _fix(target, target.preset.start, "Check that the server is up, and that this machine can reach it")
    hint = f"{start} If it is not at {target.address}, correct the Address (base_url) on the model's page."
    message = f"{_server(target)} could not be reached: {why}."
    return ModelError("model/unreachable", message, hint, never_ran=True, passing=True)


def untrusted(target: Target, why: str) -> ModelError:
    hint = "For a private certificate authority, set SSL_CERT_FILE. Without TLS, start the Address with http://."
    message = f"{_server(target)} gave no secure connection: {target.quote(why)}"
    return ModelError("model/unreachable", message, hint, never_ran=True)


def bad_address(target: Target) -> ModelError:
    message = f"{target.address}, or the proxy for it, is not a usable address."
    hint = "Check the Address on the model's page, and that HTTPS_PROXY and ALL_PROXY, if set, name an HTTP proxy."
    return ModelError("model/wrong_address", message, hint, never_ran=True)


def unsendable_key(target: Target) -> ModelError:
    message = "A key holds a character that no key has, such as a curly quote."
    return ModelError("model/bad_key", message, key_hint(target), never_ran=True)


def broken(target: Target, how: str) -> ModelError:
    return ModelError("model/broken_reply", f"{_server(target)} did not finish: {how}.", _TRY_LATER, passing=True)


def malformed(target: Target) -> ModelError:
    return ModelError("model/bad_reply", f"{_server(target)} sent something that is not a reply.", _CHECK_ADDRESS)


def overran(target: Target, cap: int) -> ModelError:
    message = f"{_server(target)} went on far past the output cap of {cap} tokens, so its reply was cut off."
    hint = "The server seems to ignore the cap. Run `planter models doctor`, and check that the provider is right."
    return ModelError("model/overran", message, hint, overran=True)


def too_many_calls(most: int) -> ModelError:
    hint = "Send the message again, and ask for fewer things at once. If it goes on, choose a stronger model."
    return ModelError("model/too_many_calls", f"The model made more than {most} tool calls in one reply.", hint)


def filtered(target: Target) -> ModelError:
    hint = "Reword the message, or choose another model."
    return ModelError("model/filtered", f"{_server(target)} stopped the reply with its content filter.", hint)


def empty(target: Target, *, cut: bool) -> ModelError:
    if cut:
        return ModelError("model/output_cap", "The model reached its output cap before it began to answer.", RAISE_CAP)
    hint = "Send the message again. If it goes on, run `planter models doctor`; the model may be too weak."
    return ModelError("model/empty_reply", f"{_server(target)} sent an empty reply.", hint)
