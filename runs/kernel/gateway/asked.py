"""A client's request, read just far enough to record it, bound its cost, and tell which reply it follows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from runs.kernel.errors import Refusal
from runs.kernel.messages import Message, ToolCall, ToolSchema
from runs.kernel.providers.framing import parse
from runs.kernel.providers.reader import WRONG_SHAPE
from runs.kernel.record.transcript import fingerprint
from runs.kernel.text import Json, clean, encode

Wire = Literal["chat_completions", "responses", "messages"]
ROUTES: dict[Wire, str] = {
    "chat_completions": "/v1/chat/completions",
    "responses": "/v1/responses",
    "messages": "/v1/messages",
}
CAP_FIELDS: dict[Wire, tuple[str, ...]] = {
    "chat_completions": ("max_completion_tokens", "max_tokens", "n_predict", "max_new_tokens"),
    "responses": ("max_output_tokens",),
    "messages": ("max_tokens",),
}
MOST_CHOICES = 128
MOST_MESSAGES = 20_000
_MOST_JOINED = 256  # Items that make one reply. Joining more would take time that grows with their square.
_TEXT_PARTS = frozenset({"text", "input_text", "output_text", "refusal"})
_THOUGHTS = frozenset({"thinking", "redacted_thinking", "reasoning"})


@dataclass
class Asked:
    wire: Wire
    body: Json
    headers: dict[str, str]  # Those that go on to the provider.
    system: list[str] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    tools: list[ToolSchema] = field(default_factory=list)
    media: list[tuple[str, Json]] = field(default_factory=list)  # All that is not text, each with its field's path.
    failed_calls: set[str] = field(default_factory=set)  # Those whose results the client marks as errors.
    last_user: int = -1  # The place of the last message that a user wrote, rather than one that goes with results.
    _joined: int = 0

    @property
    def streams(self) -> bool:
        return bool(self.body.get("stream"))

    @property
    def choices(self) -> int:
        return int(self.body.get("n") or 1) if self.wire == "chat_completions" else 1

    @property
    def previous_id(self) -> str | None:
        return self.body.get("previous_response_id") if self.wire == "responses" else None

    @property
    def items_field(self) -> str:
        return "input" if self.wire == "responses" else "messages"

    @property
    def items(self) -> list[Any]:
        """The conversation as the client wrote it."""
        items = self.body.get(self.items_field, [])
        return [{"role": "user", "content": items}] if isinstance(items, str) else list(items)

    @cached_property
    def last_reply(self) -> int:
        """The place of the reply that the request follows, or -1. One that ends the request is only a prefill."""
        earlier = reversed(range(len(self.messages) - 1))
        return next((place for place in earlier if self.messages[place].role == "assistant"), -1)

    @property
    def added(self) -> list[Message]:
        return self.messages[self.last_reply + 1 :]

    @property
    def has_results(self) -> bool:
        return any(message.role == "tool" for message in self.added)

    @property
    def opens_a_turn(self) -> bool:
        return self.last_user > self.last_reply

    @property
    def task(self) -> str:
        return self.messages[self.last_user].text if self.last_user >= 0 else ""

    def say(self, role: str, content: Any, path: str, calls: tuple[ToolCall, ...] = ()) -> None:
        media_before = len(self.media)
        text = self.text_of(content, path)
        latest = self.messages[-1] if self.messages else None
        if role in ("system", "developer"):
            if latest:
                self.messages.append(Message("system", text))
            else:
                self.system.append(text)
        elif role != "assistant":
            # Chat completions have no room for a tool's image in its result, so clients send it as the user's.
            if not (latest and latest.role == "tool" and len(self.media) > media_before):
                self.last_user = len(self.messages)
            self.messages.append(Message("user", text))
        elif latest and latest.role == "assistant" and self._joined < _MOST_JOINED:
            self._joined += 1
            self.messages[-1] = Message("assistant", latest.text + text, latest.calls + calls)
        else:
            self._joined = 0
            self.messages.append(Message("assistant", text, calls))

    def add_result(self, call_id: Any, content: Any, path: str) -> None:
        self.messages.append(Message("tool", self.text_of(content, path), call_id=str(call_id or "")))

    def text_of(self, content: Any, path: str) -> str:
        if content is None or isinstance(content, str):
            return clean(content or "")
        texts = []
        for place, part in enumerate([content] if isinstance(content, dict) else content):
            kind = "text" if isinstance(part, str) else part.get("type", "text")
            if kind in _TEXT_PARTS:
                texts.append(
                    part
                    if isinstance(part, str)
                    else part.get("text") or part.get("refusal") or part.get("stdout") or ""
                )
            elif kind not in _THOUGHTS:
                self.media.append((f"{path}[{place}]", part))
                texts.append(f"[{kind:.40} {_tag_of(part)}]")
        return clean("\n".join(texts))


def read_request(wire: Wire, data: bytes, headers: dict[str, str]) -> Asked:
    """Raises `Refusal`, naming the field at fault."""
    try:
        body = parse(data)
    except ValueError as error:
        raise Refusal("request/invalid", f"The body is not JSON: {error}.", 400) from None
    if not isinstance(body, dict):
        raise Refusal("request/invalid", "The body must be a JSON object.", 400)
    _check_fields(wire, body)
    asked = Asked(wire, body, headers)
    for path, read, value in _pieces(asked):
        try:
            read(asked, value, path)
        except WRONG_SHAPE:
            raise _invalid(path, f"is not in the form that {ROUTES[wire]} takes") from None
    return asked


def _tag_of(part: Json) -> str:
    """Tells one screenshot from the next, though neither is stored."""
    return fingerprint([value for name, value in sorted(part.items()) if name != "cache_control"])[:8]


def _invalid(path: str, problem: str) -> Refusal:
    return Refusal("request/invalid", f"{path}: {problem}.", 400, key=path)


def _check_fields(wire: Wire, body: Json) -> None:
    if not isinstance(body.get("model"), str):
        raise _invalid("model", "must be the name of a model; GET /v1/models lists them")
    for name in *CAP_FIELDS[wire], "n":
        if body.get(name) is not None and (type(body[name]) is not int or body[name] < 1):
            raise _invalid(name, "must be a whole number, at least 1")
    if (body.get("n") or 1) > MOST_CHOICES:
        raise _invalid("n", f"must be at most {MOST_CHOICES}")
    kinds = {"stream": (bool, "true or false"), "stream_options": (dict, "an object"), "tools": (list, "a list")}
    for name, (kind, words) in (kinds | {"previous_response_id": (str, "a string")}).items():
        if body.get(name) is not None and not isinstance(body[name], kind):
            raise _invalid(name, f"must be {words}")
    if wire == "responses":
        if not isinstance(body.get("input", ""), str | list):
            raise _invalid("input", "must be a string or a list")
    elif not (isinstance(body.get("messages"), list) and body["messages"]):
        raise _invalid("messages", "must be a list of at least one message")


def _pieces(asked: Asked) -> Iterator[tuple[str, Callable[[Asked, Any, str], None], Any]]:
    body = asked.body
    for name in "system", "instructions":
        if body.get(name):
            yield name, _read_system, body[name]
    name, items = asked.items_field, asked.items
    if len(items) > MOST_MESSAGES:
        raise _invalid(name, f"must have at most {MOST_MESSAGES:,} items")
    for place, item in enumerate(items):
        yield f"{name}[{place}]", _MESSAGE_READERS[asked.wire], item
    for place, tool in enumerate(body.get("tools") or ()):
        yield f"tools[{place}]", _read_tool, tool
    if body.get("functions"):
        yield "functions", _read_functions, body["functions"]


def _read_system(asked: Asked, content: Any, path: str) -> None:
    asked.say("system", content, path)


def _read_tool(asked: Asked, tool: Json, path: str) -> None:
    about = tool.get("function") or tool.get("custom") or tool
    parameters = about.get("parameters") or about.get("input_schema") or {}
    name = about.get("name") or tool["type"]
    asked.tools.append(ToolSchema(clean(name), clean(about.get("description") or ""), dict(parameters)))


def _read_functions(asked: Asked, functions: list[Json], path: str) -> None:
    for function in functions:
        _read_tool(asked, function, path)


def _call(call_id: Any, name: Any, arguments: Any) -> ToolCall:
    text = arguments if isinstance(arguments, str) else encode(arguments).decode()
    return ToolCall(clean(str(call_id or "")), clean(str(name or "")), text)


def chat_calls(message: Json) -> list[Json]:
    """As function calls, also those of custom tools, and of the older `function_call`, whose name is its id."""
    if function := message.get("function_call"):
        return [{"index": 0, "id": function.get("name"), "function": function}]
    return [
        call | {"function": {"name": custom.get("name"), "arguments": custom.get("input")}}
        if (custom := call.get("custom"))
        else call
        for call in message.get("tool_calls") or ()
    ]


def as_function_call(item: Json) -> Json:
    """An item of the Responses API, as a function call if it is any call that the client is to run."""
    kind = item["type"]
    if kind == "function_call" or not (kind.endswith("_call") and item.get("call_id")):
        return item
    arguments = next((item[name] for name in ("input", "action", "actions", "operation") if item.get(name)), None)
    name = item.get("name") or kind.removesuffix("_call")
    return {"type": "function_call", "call_id": item["call_id"], "name": name, "arguments": arguments}


def _read_chat(asked: Asked, message: Json, path: str) -> None:
    role, content = message["role"], message.get("content")
    if message.get("audio"):
        asked.media.append((f"{path}.audio", {"type": "audio"}))
    if role in ("tool", "function"):
        asked.add_result(message.get("tool_call_id") or message.get("name"), content, f"{path}.content")
        return
    calls = [_call(c.get("id"), c["function"]["name"], c["function"].get("arguments")) for c in chat_calls(message)]
    asked.say(role, content or message.get("refusal"), f"{path}.content", tuple(calls))


def _read_item(asked: Asked, item: Json, path: str) -> None:
    kind = item.get("type") or ("message" if "role" in item else "item_reference")
    if kind == "message":
        asked.say(item["role"], item["content"], f"{path}.content")
    elif kind.endswith("_call_output"):
        asked.add_result(item.get("call_id") or item.get("id"), item.get("output"), f"{path}.output")
    elif (call := as_function_call(item | {"type": kind}))["type"] == "function_call":
        asked.say("assistant", "", path, (_call(call["call_id"], call["name"], call.get("arguments")),))
    else:
        asked.media.append((path, item | {"type": kind}))


def _read_blocks(asked: Asked, message: Json, path: str) -> None:
    role, content = message["role"], message["content"]
    if isinstance(content, str):
        asked.say(role, content, f"{path}.content")
        return
    calls, others, has_results = [], [], False
    for place, block in enumerate(content):
        if block["type"] == "tool_use":
            calls.append(_call(block["id"], block["name"], block.get("input")))
        elif block["type"] == "tool_result":
            has_results = True
            asked.add_result(block["tool_use_id"], block.get("content"), f"{path}.content[{place}].content")
            if block.get("is_error"):
                asked.failed_calls.add(block["tool_use_id"])
        else:
            others.append(block)
    if not has_results:
        asked.say(role, others, f"{path}.content", tuple(calls))
    elif others:
        asked.messages.append(Message("user", asked.text_of(others, f"{path}.content")))


_MESSAGE_READERS = {"chat_completions": _read_chat, "responses": _read_item, "messages": _read_blocks}
