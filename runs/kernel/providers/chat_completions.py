"""OpenAI's chat completions, as its many imitators speak it."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from io import StringIO
from typing import Any

from runs.kernel.documents.host import Tariff
from runs.kernel.documents.presets import Forcing
from runs.kernel.messages import Message, Request, ToolCall
from runs.kernel.providers.answer_format import named, schema_to_send
from runs.kernel.providers.calls import plain_id, plain_tool_name, sendable_arguments
from runs.kernel.providers.dialect import (
    CACHE_MARK,
    Dialect,
    as_functions,
    cache_key,
    in_turns,
    key_header,
    not_blank,
    offer,
    own_fields,
)
from runs.kernel.providers.reader import Reader, are_counts, count_in, sound_usage
from runs.kernel.providers.target import Target
from runs.kernel.text import Json

_DETAIL_TEXT = {"reasoning.text": "text", "reasoning.summary": "summary"}
_RETURNED = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
# What Gemini takes in place of the signature that it wants on a call, where another model made the call.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_MOST_DOLLARS = 10**6  # For one call. More is a server's bug.


def _body(target: Target, request: Request) -> Json:
    quirks = target.quirks
    body = target.extras | {
        "model": target.model.name,
        "stream": True,
        quirks.cap_field: request.max_tokens,
    }
    body |= cache_key(target, request)
    if target.model.provider == "openrouter" and target.model.reservation_tariff:
        body["provider"] = within_tariff(body.get("provider"), target.model.reservation_tariff)
    if quirks.asks_for_usage:
        body["stream_options"] = {"include_usage": True}
    if schema := schema_to_send(target, request):
        body.setdefault("response_format", {"type": "json_schema", "json_schema": named(schema)})
    tools, forcing = offer(target, request)
    if not tools:
        body.pop("parallel_tool_calls", None)  # OpenAI refuses it without tools.
        return body
    body["tools"] = as_functions(tools)
    if forcing:
        this_one = {"type": "function", "function": {"name": request.force}}
        body["tool_choice"] = this_one if forcing is Forcing.NAMED else "required"
    if quirks.reasoning_off:
        body["reasoning_effort"] = "none"
    return body


def within_tariff(routing: Any, tariff: Tariff) -> Json:
    """OpenRouter's routes to one model differ in price several times over, and a reservation covers only the tariff."""
    routing = routing if isinstance(routing, dict) else {}
    most = dict(routing["max_price"]) if isinstance(routing.get("max_price"), dict) else {}
    for name, price in ("prompt", tariff.input_per_million), ("completion", tariff.output_per_million):
        own = most.get(name)
        most[name] = min(own, price) if isinstance(own, int | float) else price
    return {**routing, "max_price": most}


def _messages(target: Target, messages: Sequence[Message], marks: Collection[int]) -> list[Json]:
    if not target.model.follows_claude:
        turns = in_turns(messages)
        if not target.quirks.takes_user_after_tool:
            turns = _with_notes_in_results(turns)
        return [_message(target, message) for message in turns]
    kept = [(place, message) for place, message in enumerate(map(not_blank, messages)) if message]
    return [_in_parts(_message(target, message), marked=place in marks) for place, message in kept]


def _with_notes_in_results(turns: list[Message]) -> list[Message]:
    """Mistral's models let only the model speak after a result. What follows one as the user's is Planter's note."""
    joined: list[Message] = []
    for message in turns:
        if message.role == "user" and joined and joined[-1].role == "tool":
            joined[-1] = replace(joined[-1], text=f"{joined[-1].text}\n\n{message.text}")
        else:
            joined.append(message)
    return joined


def _in_parts(spoken: Json, *, marked: bool) -> Json:
    """Only a part can hold a cache mark. Text is a part with or without one, so that a moving mark changes no more."""
    if text := spoken["content"]:
        spoken["content"] = [{"type": "text", "text": text} | (CACHE_MARK if marked else {})]
    return spoken


def _message(target: Target, message: Message) -> Json:
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": _id(target, message.call_id or ""), "content": message.text}
    if message.role != "assistant":
        return {"role": message.role, "content": message.text}
    spoken: Json = _reasoning_of(target, message) | {"role": "assistant", "content": message.text or None}
    if message.calls:
        spoken["tool_calls"] = [_call(target, call) for call in message.calls]
        if target.model.provider == "gemini":
            spoken["tool_calls"][0].setdefault("extra_content", _UNSIGNED)
    return spoken


def _reasoning_of(target: Target, message: Message) -> Json:
    fields = own_fields(target, message.opaque) if target.quirks.takes_reasoning else {}
    returned = {name: fields[name] for name in _RETURNED if name in fields}
    if target.quirks.needs_reasoning:
        returned.setdefault("reasoning_content", " ")
    return returned


def _call(target: Target, call: ToolCall) -> Json:
    function = {"name": plain_tool_name(call.name), "arguments": sendable_arguments(call.arguments)}
    return own_fields(target, call.opaque) | {"id": _id(target, call.id), "type": "function", "function": function}


def _id(target: Target, call_id: str) -> str:
    """Other servers get their ids back as they are: some models read them, and some gateways keep state in them."""
    return plain_id(call_id) if target.preset.protocol == "responses" else call_id


class _Reader(Reader):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._reasoning: dict[str, StringIO] = defaultdict(StringIO)
        self._details: list[tuple[Json, StringIO]] = []
        self._fields: Json = {}

    def take(self, event: Json) -> None:
        if not (choices := event.get("choices")):
            return
        choice = choices[0]
        if choice.get("error"):
            raise self.refusal(choice["error"])
        if delta := choice.get("delta"):
            self._take_delta(delta)
        elif "delta" not in choice and (message := choice.get("message")):
            self._take_delta(message, whole=True)
            self.ending = "stop"
        self.ending = choice.get("finish_reason") or self.ending

    def _take_delta(self, delta: Json, *, whole: bool = False) -> None:
        for field, value in delta.items():
            if not value:
                continue
            if field in ("content", "refusal"):
                self.say(value if isinstance(value, str) else _text_of_parts(value))
            elif field == "tool_calls":
                for place, call in enumerate(value):
                    self._take_call(call, place if whole else call.get("index"))
            elif field in ("reasoning_content", "reasoning") and isinstance(value, str):
                self._reasoning[field].write(self.keep(value))
                if field == "reasoning_content" or not delta.get("reasoning_content"):
                    self.count_thought(value)
            elif field == "reasoning_details":
                for fragment in self.keep(value):
                    self._take_detail(fragment)
            elif field == "extra_content":
                self._fields[field] = self.keep(value)

    def _take_call(self, piece: Json, index: object) -> None:
        function = piece.get("function") or {}
        call = self.calls.add(piece.get("id"), index, function.get("name"), function.get("arguments"))
        if extra := piece.get("extra_content"):
            call.opaque = {"extra_content": self.keep(extra)}

    def _take_detail(self, fragment: Json) -> None:
        """OpenRouter streams a block of reasoning in fragments, but checks its signature against the whole."""
        kind, last = fragment.get("type"), self._details[-1][0] if self._details else {}
        same_block = kind == last.get("type") and fragment.get("index") == last.get("index")
        if kind not in _DETAIL_TEXT or not same_block or last.get("signature"):
            self._details.append((dict(fragment), StringIO()))
        block, text = self._details[-1]
        block |= {key: value for key, value in fragment.items() if value}
        if kind in _DETAIL_TEXT:
            text.write(fragment.get(_DETAIL_TEXT[kind]) or "")

    def take_usage(self, event: Json) -> None:
        if not (usage := event.get("usage")):
            return
        self.usage = None
        if not isinstance(usage, dict):
            return
        prompt, completion = usage.get("prompt_tokens"), usage.get("completion_tokens")
        total = usage.get("total_tokens") or 0
        if are_counts(prompt, completion, total):
            cached = (
                count_in(usage, "prompt_tokens_details", "cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0
            )
            # Some servers leave reasoning out of the completion, and count it in the total alone.
            output = max(usage["completion_tokens"], total - usage["prompt_tokens"])
            written = count_in(usage, "prompt_tokens_details", "cache_write_tokens")
            reasoning = count_in(usage, "completion_tokens_details", "reasoning_tokens")
            self.usage = sound_usage(prompt, output, cached, written, reasoning)
        if self.usage and self.target.model.provider == "openrouter":
            self.usage = self.usage._replace(microusd=_billed_microusd(usage))

    def opaque(self) -> Json:
        if not (self._details or self._fields or self._reasoning):
            return {}
        details = [
            block | {_DETAIL_TEXT[block["type"]]: text.getvalue()} if text.tell() else block
            for block, text in self._details
        ]
        fields = self._fields | {name: text.getvalue() for name, text in self._reasoning.items()}
        if details or "reasoning_content" in fields:
            fields.pop("reasoning", None)  # It says the same again.
        fields["reasoning_details"] = details
        return {name: value for name, value in fields.items() if value}


def _billed_microusd(usage: Json) -> int | None:
    """With a provider key of the customer's own, `cost` is only OpenRouter's fee, and the provider bills the rest."""
    amounts: list[Any] = [usage.get("cost")]
    if usage.get("is_byok"):
        amounts.append(count_in(usage, "cost_details", "upstream_inference_cost") or None)
    if not all(type(each) in (int, float) and 0 <= each <= _MOST_DOLLARS for each in amounts):
        return None
    # Rounded first, since a sum of floats such as 0.00042000000000000007 must not cost a microUSD more.
    return math.ceil(round(sum(amounts) * 10**6, 6))


def _text_of_parts(parts: list[Json]) -> str:
    return "".join(part["text"] for part in parts if part.get("type") == "text")


DIALECT = Dialect("/chat/completions", "/models", key_header, _body, _messages, _Reader)
