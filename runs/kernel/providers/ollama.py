"""Ollama's native API. Its OpenAI-compatible one cannot set the context size, and cuts long prompts in silence."""

from collections.abc import Collection, Sequence
from io import StringIO

from runs.kernel.messages import Message, Request
from runs.kernel.providers.answer_format import schema_to_send
from runs.kernel.providers.calls import as_object
from runs.kernel.providers.dialect import Dialect, as_functions, in_turns, key_header, own_fields
from runs.kernel.providers.reader import Reader, sound_usage
from runs.kernel.providers.target import Target
from runs.kernel.text import Json

_NOT_OPTIONS = ("think", "keep_alive", "format")


def _body(target: Target, request: Request) -> Json:
    context = target.model.params.num_ctx or target.model.context_tokens
    options = target.extras | {"num_predict": request.max_tokens, "num_ctx": context}
    body = {key: options.pop(key) for key in _NOT_OPTIONS if key in options} | {
        "model": target.model.name,
        "stream": True,
        "truncate": False,
        "shift": False,
        "options": options,
    }
    if schema := schema_to_send(target, request):
        body.setdefault("format", schema)
    return body | {"tools": as_functions(request.tools)} if request.tools else body


def _messages(target: Target, messages: Sequence[Message], marks: Collection[int]) -> list[Json]:
    return [_message(target, message) for message in in_turns(messages)]


def _message(target: Target, message: Message) -> Json:
    spoken: Json = {"role": message.role, "content": message.text}
    if message.role == "tool":
        return spoken | {"tool_name": message.tool, "tool_call_id": message.call_id}
    if message.calls:
        spoken["tool_calls"] = [
            {"id": call.id, "function": {"name": call.name, "arguments": as_object(call.arguments) or {}}}
            for call in message.calls
        ]
    return own_fields(target, message.opaque) | spoken


class _Reader(Reader):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._thinking = StringIO()
        self._call_count = 0

    def take(self, event: Json) -> None:
        message = event.get("message") or {}
        if content := message.get("content"):
            self.say(content)
        if thinking := message.get("thinking"):
            self._thinking.write(self.keep_thought(thinking))
        for call in message.get("tool_calls") or ():
            # Each call comes whole, and older servers give them all index 0.
            self._call_count += 1
            function = call["function"]
            self.calls.add(call.get("id"), self._call_count, function.get("name"), function.get("arguments") or "{}")
        if event.get("done"):
            self.ending = event.get("done_reason")
            self.done = True

    def take_usage(self, event: Json) -> None:
        if "prompt_eval_count" in event:
            cached = event.get("prompt_eval_cached_count") or 0
            self.usage = sound_usage(event["prompt_eval_count"], event.get("eval_count"), cached)

    def opaque(self) -> Json:
        thinking = self._thinking.getvalue()
        return {"thinking": thinking} if thinking else {}


DIALECT = Dialect("/api/chat", "/api/tags", key_header, _body, _messages, _Reader)
