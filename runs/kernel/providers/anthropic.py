"""Anthropic's Messages API."""

from collections.abc import Collection, Sequence
from io import StringIO

from runs.kernel.documents.presets import Forcing
from runs.kernel.messages import Message, Request, ToolCall
from runs.kernel.providers.answer_format import schema_to_send
from runs.kernel.providers.calls import as_object, plain_id, plain_tool_name
from runs.kernel.providers.dialect import CACHE_MARK, Dialect, cache_marks, not_blank, offer, own_fields, with_thoughts
from runs.kernel.providers.reader import Reader, are_counts, count_in, sound_usage
from runs.kernel.providers.schemas import parameters_of
from runs.kernel.providers.target import Target
from runs.kernel.text import Json

_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def _headers(target: Target) -> dict[str, str]:
    return {"anthropic-version": "2023-06-01"} | ({"x-api-key": target.key} if target.key else {})


def _body(target: Target, request: Request) -> Json:
    body: Json = target.extras | {"model": target.model.name, "max_tokens": request.max_tokens, "stream": True}
    if schema := schema_to_send(target, request):
        body["output_config"] = {"format": {"type": "json_schema", "schema": schema}} | body.get("output_config", {})
    tools, forcing = offer(target, request)
    if tools:
        body["tools"] = [
            {"name": t.name, "description": t.description, "input_schema": parameters_of(t)} for t in tools
        ]
    if system := [each.text for each in request.messages if each.role == "system" and each.text.strip()]:
        body["system"] = [{"type": "text", "text": "\n\n".join(system)}]
    opening: list[Json] = body.get("system") or body.get("tools") or []
    if opening and cache_marks(target, request):
        opening[-1] |= CACHE_MARK
    if forcing:
        body["tool_choice"] = {"type": "tool", "name": request.force} if forcing is Forcing.NAMED else {"type": "any"}
    return body


def _messages(target: Target, conversation: Sequence[Message], marks: Collection[int]) -> list[Json]:
    messages: list[Json] = []
    for place, message in enumerate(map(not_blank, conversation)):
        if message is None or message.role == "system":
            continue
        role = "assistant" if message.role == "assistant" else "user"
        if not messages or messages[-1]["role"] != role:
            messages.append({"role": role, "content": []})
        blocks = _blocks(message)
        if place in marks:
            blocks[-1] |= CACHE_MARK
        fields = own_fields(target, message.opaque)
        messages[-1]["content"] += with_thoughts(blocks, fields.get("thinking", ()), fields.get("places", ()))
    return messages


def _blocks(message: Message) -> list[Json]:
    if message.role == "tool":
        return [{"type": "tool_result", "tool_use_id": plain_id(message.call_id or ""), "content": message.text}]
    text = [{"type": "text", "text": message.text}] if message.text.strip() else []
    return [*text, *map(_tool_use, message.calls)]


def _tool_use(call: ToolCall) -> Json:
    arguments = as_object(call.arguments) or {}
    return {"type": "tool_use", "id": plain_id(call.id), "name": plain_tool_name(call.name), "input": arguments}


class _Reader(Reader):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._counts: Json = {}
        self._thoughts_by_index: dict[object, tuple[Json, StringIO]] = {}
        self._tool_blocks: set[object] = set()
        self._places: list[int] = []

    def take(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._take_delta(event["index"], event["delta"])
            case "content_block_start":
                self._take_block(event["index"], event["content_block"])
            case "message_delta":
                self.ending = event["delta"].get("stop_reason") or self.ending
            case "message_stop":
                self.done = True
            case "message":
                for index, block in enumerate(event["content"]):
                    self._take_block(index, block)
                self.ending = event.get("stop_reason")
                self.done = True

    def _take_block(self, index: object, block: Json) -> None:
        match block["type"]:
            case "text":
                self.say(block["text"])
            case "tool_use":
                self._tool_blocks.add(index)
                self.calls.add(block.get("id"), index, block.get("name"), block.get("input"))
            case "thinking" | "redacted_thinking":
                self._places.append(self.place)
                self._thoughts_by_index[index] = self.keep(block), StringIO()
                self._thoughts_by_index[index][1].write(block.get("thinking", ""))

    def _take_delta(self, index: object, delta: Json) -> None:
        match delta["type"]:
            case "text_delta":
                self.say(delta["text"])
            case "input_json_delta" if index in self._tool_blocks:
                self.calls.add(None, index, None, delta["partial_json"])
            case "thinking_delta":
                self._thoughts_by_index[index][1].write(self.keep_thought(delta["thinking"]))
            case "signature_delta":
                self._thoughts_by_index[index][0]["signature"] = self.keep(delta["signature"])

    def take_usage(self, event: Json) -> None:
        """Counts are running totals, and those that open the stream are not final."""
        opening = event.get("type") == "message_start"
        usage = (event["message"] if opening else event).get("usage")
        if not isinstance(usage, dict):
            return
        self._counts |= {name: usage[name] for name in _COUNTS if usage.get(name) is not None}
        if opening:
            self._counts.pop("output_tokens", None)
        fresh, output = (self._counts.get(name, -1) for name in _COUNTS[:2])
        read, written = (self._counts.get(name, 0) for name in _COUNTS[2:])
        thinking = count_in(usage, "output_tokens_details", "thinking_tokens")
        sound = are_counts(fresh, read, written)
        self.usage = sound_usage(fresh + read + written, output, read, written, thinking) if sound else None

    def opaque(self) -> Json:
        blocks = [
            block | {"thinking": text.getvalue()} if block["type"] == "thinking" else block
            for block, text in self._thoughts_by_index.values()
        ]
        return {"thinking": blocks, "places": self._places} if blocks else {}


DIALECT = Dialect("/v1/messages", "/v1/models", _headers, _body, _messages, _Reader)
