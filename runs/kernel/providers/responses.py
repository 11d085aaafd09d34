"""OpenAI's Responses API. Nothing is stored there: reasoning comes encrypted, and goes back with each request."""

from collections.abc import Collection, Sequence

from runs.kernel.documents.presets import Forcing
from runs.kernel.messages import Message, Request
from runs.kernel.providers import failures
from runs.kernel.providers.answer_format import named, schema_to_send
from runs.kernel.providers.calls import plain_id, plain_tool_name, sendable_arguments
from runs.kernel.providers.dialect import Dialect, cache_key, in_turns, key_header, offer, own_fields, with_thoughts
from runs.kernel.providers.reader import Reader, count_in, sound_usage
from runs.kernel.providers.schemas import parameters_of
from runs.kernel.providers.target import Target
from runs.kernel.text import Json

LEAST_CAP = 16
# These would add to the prompt what no reservation covers, or cut it in silence.
_STATEFUL = ("input", "instructions", "previous_response_id", "conversation", "prompt", "background", "truncation")
_MOVED = {"reasoning_effort": ("reasoning", "effort"), "verbosity": ("text", "verbosity")}  # From chat completions.
_ENDS = ("response.completed", "response.incomplete", "response.failed")


def _params(target: Target) -> Json:
    params = {name: value for name, value in target.extras.items() if name not in _STATEFUL}
    for name, (table, key) in _MOVED.items():
        if name in params:
            others = params.get(table)
            params[table] = {key: params.pop(name)} | (others if isinstance(others, dict) else {})
    return params


def _body(target: Target, request: Request) -> Json:
    body: Json = {"store": False}
    if target.quirks.asks_for_reasoning:
        body["include"] = ["reasoning.encrypted_content"]
    body |= _params(target) | cache_key(target, request)
    body |= {"model": target.model.name, "stream": True, "max_output_tokens": request.max_tokens}
    if schema := schema_to_send(target, request):
        body["text"] = {"format": {"type": "json_schema"} | named(schema)} | body.get("text", {})
    tools, forcing = offer(target, request)
    if tools:
        # Left unsaid, `strict` is on, and makes every optional argument a required one.
        function = {"type": "function", "strict": False}
        body["tools"] = [
            function | {"name": tool.name, "description": tool.description, "parameters": parameters_of(tool)}
            for tool in tools
        ]
    if forcing:
        body["tool_choice"] = {"type": "function", "name": request.force} if forcing is Forcing.NAMED else "required"
    return body


def _input(target: Target, messages: Sequence[Message], marks: Collection[int]) -> list[Json]:
    return [*_items(message, own_fields(target, message.opaque)) for message in in_turns(messages)]


def _items(message: Message, fields: Json) -> list[Json]:
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": plain_id(message.call_id or ""), "output": message.text}]
    items: list[Json] = []
    if message.text:
        phase = {"phase": fields["phase"]} if "phase" in fields else {}
        items.append({"type": "message", "role": message.role, "content": message.text} | phase)
    for call in message.calls:
        function = {"name": plain_tool_name(call.name), "arguments": sendable_arguments(call.arguments)}
        items.append({"type": "function_call", "call_id": plain_id(call.id)} | function)
    return with_thoughts(items, fields.get("reasoning_items", ()), fields.get("places", ()))


class _Reader(Reader):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._fields: Json = {}
        self._reasoning: list[Json] = []
        self._places: list[int] = []
        self._has_items = False
        self._streamed: set[tuple[str, object]] = set()  # The type and place of each item that came in pieces.

    def take(self, event: Json) -> None:
        index = event.get("output_index")
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self._take_text(index, event["delta"])
            case "response.function_call_arguments.delta" if event["delta"]:
                self._streamed.add(("function_call", index))
                self.calls.add(None, index, None, event["delta"])
            case "response.reasoning_text.delta" | "response.reasoning_summary_text.delta":
                self.count_thought(event["delta"])
            case "response.output_item.added" if event["item"]["type"] == "function_call":
                self.calls.add(event["item"].get("call_id"), index, event["item"].get("name"), None)
            case "response.output_item.done":
                self._take_item(index, event["item"])
            case kind if kind in _ENDS:
                self._take_response(event["response"])
            case "error":
                raise self.refusal(event)
            case None if event.get("object") == "response":
                self._take_response(event)
            case None:
                raise failures.malformed(self.target)

    def _take_text(self, index: object, text: str) -> None:
        if ("message", index) not in self._streamed:
            self._streamed.add(("message", self.keep(index)))
            if self.has_spoken:
                self.say("\n\n")
        self.say(text)

    def _take_item(self, index: object, item: Json) -> None:
        is_streamed = (item["type"], index) in self._streamed
        match item["type"]:
            case "message":
                if item.get("phase"):
                    self._fields["phase"] = self.keep(item["phase"])
                for part in () if is_streamed else item["content"]:
                    self._take_text(index, part.get("text") or part.get("refusal") or "")
            case "function_call" if not is_streamed:
                self.calls.add(item.get("call_id"), index, item.get("name"), item.get("arguments"))
            case "reasoning" if item.get("encrypted_content") or item.get("content"):
                kept = {key: item[key] for key in ("id", "summary", "content", "encrypted_content") if item.get(key)}
                self._reasoning.append({"type": "reasoning", "summary": []} | self.keep(kept))
                self._places.append(self.place)
        self._has_items = True

    def _take_response(self, response: Json) -> None:
        if response.get("error"):
            raise self.refusal(response["error"])
        if not (self._has_items or self._streamed):
            for index, item in enumerate(response.get("output") or ()):
                self._take_item(index, item)
        self.ending = (response.get("incomplete_details") or {}).get("reason") or response.get("status")
        self.done = True

    def take_usage(self, event: Json) -> None:
        usage = event.get("response", event).get("usage")
        if isinstance(usage, dict):
            self.usage = sound_usage(
                usage.get("input_tokens"),
                usage.get("output_tokens"),
                count_in(usage, "input_tokens_details", "cached_tokens"),
                count_in(usage, "input_tokens_details", "cache_write_tokens"),
                count_in(usage, "output_tokens_details", "reasoning_tokens"),
            )

    def opaque(self) -> Json:
        return self._fields | ({"reasoning_items": self._reasoning, "places": self._places} if self._reasoning else {})


DIALECT = Dialect("/responses", "/models", key_header, _body, _input, _Reader, messages_field=b"input")
