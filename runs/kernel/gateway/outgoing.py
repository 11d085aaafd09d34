"""Where a request goes, and the little that Planter changes in it."""

from runs.kernel.documents.host import Model
from runs.kernel.errors import Refusal
from runs.kernel.gateway.asked import CAP_FIELDS, ROUTES, Asked, Wire
from runs.kernel.providers.chat_completions import within_tariff
from runs.kernel.providers.remote import DIALECTS
from runs.kernel.providers.target import Target
from runs.kernel.text import Json, encode

_OTHER_MODELS = ("models", "fallbacks")
_LEAST_THINKING = 1024


def wires_of(model: Model) -> tuple[Wire, ...]:
    """The protocols that its server speaks."""
    protocol = model.protocol or model.native_protocol
    if protocol == "ollama":
        return tuple(ROUTES)
    if model.native_protocol == "responses" and model.protocol != "chat_completions":
        return "chat_completions", "responses"
    return (protocol,)


def check_sendable(asked: Asked, alias: str, model: Model) -> None:
    if asked.wire not in wires_of(model):
        right = " or ".join(f"POST {ROUTES[wire]}" for wire in wires_of(model))
        message = f"The model {alias} is served in another protocol, and Planter translates nothing. Use {right}."
        raise Refusal("gateway/wrong_protocol", message, 400, key="model")
    for name in _OTHER_MODELS:
        if asked.body.get(name):
            message = f"{name}: it would let the provider use a model that is not installed. Leave it out."
            raise Refusal("gateway/other_model", message, 400, key=name)


def url_for(wire: Wire, target: Target) -> str:
    return target.url(ROUTES[wire] if target.model.native_protocol == "ollama" else DIALECTS[wire].chat_path)


def cap_for(asked: Asked, limit: int) -> int:
    """For each of the request's choices."""
    return min([limit, *(asked.body[name] for name in CAP_FIELDS[asked.wire] if asked.body.get(name))])


def body_for(asked: Asked, target: Target, cap: int, *, is_capped: bool) -> bytes:
    model = target.model
    changes: Json = {"model": model.name} | dict.fromkeys(_cap_fields(asked, target), cap)
    if asked.wire == "chat_completions" and asked.streams and target.quirks.asks_for_usage:
        changes["stream_options"] = (asked.body.get("stream_options") or {}) | {"include_usage": True}
    if is_capped and model.provider == "openrouter" and model.reservation_tariff:
        changes["provider"] = within_tariff(asked.body.get("provider"), model.reservation_tariff)
    thinking = asked.body.get("thinking")
    budget = thinking.get("budget_tokens") if isinstance(thinking, dict) else None
    if isinstance(budget, int) and _LEAST_THINKING < cap <= budget < (asked.body.get("max_tokens") or 0):
        changes["thinking"] = asked.body["thinking"] | {"budget_tokens": max(_LEAST_THINKING, cap * 3 // 4)}
    replaced = {*changes, *CAP_FIELDS[asked.wire]}
    # Whatever the case: some servers take "Model" for "model".
    return encode({name: value for name, value in asked.body.items() if name.casefold() not in replaced} | changes)


def _cap_fields(asked: Asked, target: Target) -> list[str]:
    """The client's own, so long as the server surely heeds one of them."""
    if asked.wire != "chat_completions":
        return list(CAP_FIELDS[asked.wire])
    own = [name for name in CAP_FIELDS[asked.wire] if asked.body.get(name)]
    heeded = target.quirks.cap_field
    if heeded == "max_completion_tokens" and "max_tokens" in own:
        return own
    takes_both = target.preset.key_variable is None  # Hosted providers refuse a request with two caps.
    return [*own, heeded] if takes_both else [heeded]
