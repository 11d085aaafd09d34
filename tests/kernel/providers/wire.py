"""Replies as each protocol spells them, and a client that talks to the test server in one.

These are bare, so that a test can spoil any part. `imitations` builds whole replies from the makers' own types.
"""

import json
import uuid

import pytest

from runs.kernel.documents.host import Credential, Model
from runs.kernel.messages import Message, Request, ToolSchema
from runs.kernel.providers.base import ModelError
from runs.kernel.providers.remote import RemoteProvider
from tests.support.model_server import Raw
from tests.support.rig import KEY

TOOLS = [ToolSchema(name, "A tool.", {"type": "object", "properties": {}}) for name in ("read_file", "search")]
HELLO = [Message("user", "Hello.")]


def sse(*events):
    return [f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n" for event in events]


def delta(**fields):
    return {"choices": [{"index": 0, "delta": fields}]}


class OpenAI:
    provider, path, keep_alive = "openai-compat", "/v1/chat/completions", ": still here\n\n"

    def lines(self, texts=(), calls=(), usage=(30, 10), cut=False, thought=None):
        events = [delta(reasoning_content=thought)] if thought else []
        events += [delta(content=text) for text in texts]
        for index, (id, name, arguments) in enumerate(calls):
            events.append(delta(tool_calls=[{"index": index, "id": id, "function": {"name": name, "arguments": ""}}]))
            events += [delta(tool_calls=[{"index": index, "function": {"arguments": piece}}]) for piece in arguments]
        events.append({"choices": [{"delta": {}, "finish_reason": "length" if cut else "stop"}]})
        if usage:
            events.append({"choices": [], "usage": {"prompt_tokens": usage[0], "completion_tokens": usage[1]}})
        return sse(*events, "[DONE]")

    def unfinished(self, text):
        return sse(delta(content=text))

    def error(self, message):
        return sse({"error": {"message": message}})

    def whole(self, text, arguments):
        calls = [{"function": {"name": "search", "arguments": json.dumps(arguments)}}] * 2
        choice = {"message": {"content": text, "tool_calls": calls}, "finish_reason": "stop"}
        return {"choices": [choice], "usage": {"prompt_tokens": 30, "completion_tokens": 10}}


class Ollama:
    provider, path, keep_alive = "ollama", "/api/chat", "\n"

    def frame(self, *events):
        return [json.dumps(event) + "\n" for event in events]

    def lines(self, texts=(), calls=(), usage=(30, 10), cut=False, thought=None):
        messages = [{"thinking": thought}] if thought else []
        messages += [{"content": text} for text in texts]
        for id, name, arguments in calls:
            function = {"index": 0, "name": name, "arguments": json.loads(arguments) if "}" in arguments else arguments}
            messages.append({"tool_calls": [{"id": id, "function": function}]})
        end = {"message": {"content": ""}, "done": True, "done_reason": "length" if cut else "stop"}
        end |= {"prompt_eval_count": usage[0], "eval_count": usage[1]} if usage else {}
        return self.frame(*({"message": message, "done": False} for message in messages), end)

    def unfinished(self, text):
        return self.lines([text])[:1]

    def error(self, message):
        return self.frame({"error": message})

    def whole(self, text, arguments):
        message = {"content": text, "tool_calls": [{"function": {"name": "search", "arguments": arguments}}] * 2}
        return {"message": message, "done": True, "prompt_eval_count": 30, "eval_count": 10}


class Anthropic:
    provider, path, keep_alive = "anthropic", "/v1/messages", 'event: ping\ndata: {"type": "ping"}\n\n'

    def frame(self, *events):
        return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]

    def stream(self, blocks, opening, closing, stop_reason="end_turn"):
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": opening}
        events = [{"type": "message_start", "message": message}]
        for index, (block, deltas) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events += [{"type": "content_block_delta", "index": index, "delta": each} for each in deltas]
            events.append({"type": "content_block_stop", "index": index})
        end = {"type": "message_delta", "delta": {"stop_reason": stop_reason, "stop_sequence": None}, "usage": closing}
        return self.frame(*events, end, {"type": "message_stop"})

    def lines(self, texts=(), calls=(), usage=(30, 10), cut=False, thought=None):
        blocks = []
        if thought:
            deltas = [{"type": "thinking_delta", "thinking": thought}, {"type": "signature_delta", "signature": "SIG"}]
            blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
        blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": text} for text in texts]))
        for id, name, arguments in calls:
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in ["", *arguments]]
            blocks.append(({"type": "tool_use", "id": id, "name": name, "input": {}}, deltas))
        counts = (
            ({"input_tokens": usage[0], "output_tokens": 1}, {"output_tokens": usage[1]}) if usage else (None, None)
        )
        return self.stream(blocks, *counts, "max_tokens" if cut else "end_turn")

    def unfinished(self, text):
        return self.lines([text])[:3]

    def error(self, message):
        return self.frame({"type": "error", "error": {"type": "api_error", "message": message}})

    def whole(self, text, arguments):
        calls = [{"type": "tool_use", "id": "toolu_1", "name": "search", "input": arguments}] * 2
        usage = {"input_tokens": 30, "output_tokens": 10}
        return {"type": "message", "content": [{"type": "text", "text": text}, *calls], "usage": usage}


class Responses:
    provider, path, keep_alive = "openai", "/v1/responses", ": still here\n\n"
    settings = {"protocol": "responses"}  # So that no failure makes it fall back.
    frame = Anthropic.frame

    def lines(self, texts=(), calls=(), usage=(30, 10), cut=False, thought=None):
        events = [{"type": "response.created", "response": {"usage": None}}]
        if thought:
            item = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": thought}
            events.append({"type": "response.output_item.done", "output_index": 0, "item": item})
        events += [{"type": "response.output_text.delta", "output_index": 1, "delta": text} for text in texts]
        for index, (id, name, arguments) in enumerate(calls, start=2):
            item = {"type": "function_call", "call_id": id, "name": name, "arguments": ""}
            place = {"output_index": index}
            events.append({"type": "response.output_item.added", "item": item} | place)
            events += [{"type": "response.function_call_arguments.delta", "delta": each} | place for each in arguments]
            events.append({"type": "response.output_item.done", "item": item | {"arguments": arguments}} | place)
        response = {"status": "completed", "usage": usage and {"input_tokens": usage[0], "output_tokens": usage[1]}}
        if cut:
            response |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        return self.frame(*events, {"type": f"response.{response['status']}", "response": response})

    def unfinished(self, text):
        return self.lines([text])[:2]

    def error(self, message):
        return self.frame({"type": "response.failed", "response": {"status": "failed", "error": {"message": message}}})

    def whole(self, text, arguments):
        calls = [{"type": "function_call", "call_id": "c", "name": "search", "arguments": json.dumps(arguments)}] * 2
        output = [{"type": "message", "content": [{"type": "output_text", "text": text}]}, *calls]
        usage = {"input_tokens": 30, "output_tokens": 10}
        return {"object": "response", "status": "completed", "output": output, "usage": usage}


PROTOCOLS = {"openai": OpenAI(), "responses": Responses(), "ollama": Ollama(), "anthropic": Anthropic()}


class Client:
    """Also the listener. Each has a model name of its own, so that what one learns stays with it."""

    def __init__(self, server, wire, provider=None, key=KEY, **settings):
        self.server, self.wire = server, wire
        self.pieces, self.held = [], 0
        self.settings = {"model": f"{provider or wire.provider}:m{uuid.uuid4().hex[:8]}", "base_url": server.url}
        self.settings |= getattr(wire, "settings", {}) | settings
        self.provider = RemoteProvider(
            Model(source="llm", **self.settings), key, Credential(env="MY_KEY") if key else None
        )

    def text(self, piece):
        self.pieces.append(piece)

    def hold(self, size):
        self.held = max(self.held, size)

    def body(self, messages=HELLO, tools=TOOLS, force=None, **more):
        return json.loads(self.provider.encode(Request(messages, 100, tools, force, **more)))

    async def ask(self, turn, messages=HELLO, force=None, cap=100, **more):
        """`turn` is one of the test server's, or the pieces of a stream."""
        self.script = self.server.script(turn if hasattr(turn, "play") else Raw(turn))
        return await self.provider.send(self.provider.encode(Request(messages, cap, TOOLS, force, **more)), self)

    async def fail(self, turn, **options):
        with pytest.raises(ModelError) as caught:
            await self.ask(turn, **options)
        assert caught.value.hint
        return caught.value

    def says(self, *texts, **more):
        return self.wire.lines(texts, **more)
