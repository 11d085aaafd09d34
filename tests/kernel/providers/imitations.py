"""Strict stand-ins for the hosted APIs, as turns for the test server.

Each checks a request against its maker's SDK and the rules that no type can state, and builds its reply from the SDK's
own event types. The model calls read_file when the user has just spoken, and answers when it has the result.
"""

import json
import re

from aiohttp import web
from anthropic.types import RawMessageStreamEvent, message_create_params
from openai.types.chat import ChatCompletionChunk, completion_create_params
from openai.types.responses import ResponseStreamEvent, response_create_params
from pydantic import TypeAdapter

from runs.kernel.text import digest
from tests.kernel.providers.sdk_types import fault_in

ANSWER = "It is a short file."
ARGUMENT_PIECES = ('{"path":', '"a.txt"}')
PLAIN = re.compile(r"[a-zA-Z0-9_-]{1,64}")


class Imitation:
    def __init__(self):
        self.faults = []
        self.thoughts_returned = []  # How many, in each request.
        self._events = TypeAdapter(self.event_type)

    async def play(self, request, number):
        body = await request.json()
        try:
            assert request.path.endswith(self.path), request.path
            assert not (fault := fault_in(body, self.request_type)), fault
            events = self.reply(body, f"call_{number}")
        except AssertionError as fault:
            self.faults.append(str(fault))
            return web.json_response({"error": {"type": "invalid_request_error", "message": str(fault)}}, status=400)
        built = (self._events.validate_python(event, extra="forbid") for event in events)
        text = "".join(f"data: {event.model_dump_json(by_alias=True)}\n\n" for event in built)
        return web.Response(text=text, content_type="text/event-stream")


def check_tools(named_schemas):
    for name, schema in named_schemas:
        assert PLAIN.fullmatch(name), f"tool name {name}"
        assert schema["type"] == "object", f"schema of {name}"
        assert not schema.keys() & {"anyOf", "oneOf", "allOf", "enum", "not"}, f"schema of {name}"


def check_calls(calls, result_ids):
    ids = [id for id, _ in calls]
    assert all(PLAIN.fullmatch(id) and PLAIN.fullmatch(name) for id, name in calls), f"calls {calls}"
    assert len(set(ids)) == len(ids), f"repeated ids {ids}"
    assert ids == result_ids, f"calls {ids} with results {result_ids}"


class ChatCompletions(Imitation):
    path = "/chat/completions"
    request_type = completion_create_params.CompletionCreateParamsStreaming
    event_type = ChatCompletionChunk

    def reply(self, body, call_id):
        messages = body["messages"]
        assert "max_tokens" not in body, "Unsupported parameter max_tokens"
        check_tools((tool["function"]["name"], tool["function"]["parameters"]) for tool in body["tools"])
        calls = [(call["id"], call["function"]["name"]) for each in messages for call in each.get("tool_calls", ())]
        check_calls(calls, [each["tool_call_id"] for each in messages if each["role"] == "tool"])
        if messages[-1]["role"] == "tool":
            return self._chunks([{"content": ANSWER}], "stop")
        pieces = [{"index": 0, "id": call_id, "type": "function", "function": {"name": "read_file"}}]
        pieces += [{"index": 0, "function": {"arguments": piece}} for piece in ARGUMENT_PIECES]
        return self._chunks([{"tool_calls": [piece]} for piece in pieces], "tool_calls")

    def _chunks(self, deltas, ending):
        head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
        choices = [{"index": 0, "delta": delta} for delta in deltas]
        choices.append({"index": 0, "delta": {}, "finish_reason": ending})
        usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
        usage["prompt_tokens_details"] = {"cached_tokens": 60, "cache_write_tokens": 30}
        return [*(head | {"choices": [choice]} for choice in choices), head | {"choices": [], "usage": usage}]


class Responses(Imitation):
    path = "/responses"
    request_type = response_create_params.ResponseCreateParamsStreaming
    event_type = ResponseStreamEvent

    def reply(self, body, call_id):
        self._check(body)
        reasoning = {"type": "reasoning", "id": f"rs_{call_id}", "summary": [], "encrypted_content": "part"}
        if body["input"][-1]["type"] == "function_call_output":
            opening = {"type": "message", "id": "item", "role": "assistant", "status": "in_progress", "content": []}
            text = {"type": "output_text", "text": ANSWER, "annotations": []}
            item = opening | {"status": "completed", "content": [text], "phase": "final_answer"}
            deltas = [{"type": "response.output_text.delta", "delta": ANSWER, "content_index": 0, "logprobs": []}]
        else:
            opening = {"type": "function_call", "id": "item", "call_id": call_id, "name": "read_file", "arguments": ""}
            item = opening | {"arguments": "".join(ARGUMENT_PIECES)}
            deltas = [{"type": "response.function_call_arguments.delta", "delta": each} for each in ARGUMENT_PIECES]
        thought = reasoning | {"encrypted_content": digest(reasoning["id"])}
        events = [
            {"type": "response.created", "response": self._response("in_progress")},
            {"type": "response.output_item.added", "output_index": 0, "item": reasoning},
            {"type": "response.output_item.done", "output_index": 0, "item": thought},
            {"type": "response.output_item.added", "output_index": 1, "item": opening},
            *(delta | {"output_index": 1, "item_id": "item"} for delta in deltas),
            {"type": "response.output_item.done", "output_index": 1, "item": item},
            {"type": "response.completed", "response": self._response("completed", thought, item)},
        ]
        return [event | {"sequence_number": number} for number, event in enumerate(events)]

    def _check(self, body):
        items = body["input"]
        assert (body["store"], body["max_output_tokens"] >= 16) == (False, True), "stored, or too small a cap"
        check_tools((tool["name"], tool["parameters"]) for tool in body["tools"])
        calls = [(each["call_id"], each["name"]) for each in items if each["type"] == "function_call"]
        check_calls(calls, [each["call_id"] for each in items if each["type"] == "function_call_output"])
        for item, following in zip(items, [*items[1:], {}], strict=True):
            if item["type"] == "reasoning":
                assert item.get("encrypted_content") == digest(item["id"]), "an item that is not stored"
                assert following.get("type") == "function_call" or following.get("phase"), "reasoning on its own"
        self.thoughts_returned.append(sum(item["type"] == "reasoning" for item in items))

    def _response(self, status, *output):
        response = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m", "status": status}
        response |= {"output": list(output), "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        usage = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}
        usage["input_tokens_details"] = {"cached_tokens": 60, "cache_write_tokens": 30}
        usage["output_tokens_details"] = {"reasoning_tokens": 5}
        return response | {"usage": usage} if output else response


class Messages(Imitation):
    path = "/v1/messages"
    request_type = message_create_params.MessageCreateParamsStreaming
    event_type = RawMessageStreamEvent

    def reply(self, body, call_id):
        self._check(body)
        signature = self._signature(body, len(body["messages"]))
        thinking = [{"type": "thinking_delta", "thinking": "Hm."}, {"type": "signature_delta", "signature": signature}]
        blocks = [({"type": "thinking", "thinking": "", "signature": ""}, thinking)]
        if body["messages"][-1]["content"][-1]["type"] == "tool_result":
            blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": ANSWER}]))
            return self._stream(blocks, "end_turn")
        pieces = [{"type": "input_json_delta", "partial_json": piece} for piece in ARGUMENT_PIECES]
        blocks.append(({"type": "tool_use", "id": call_id, "name": "read_file", "input": {}}, pieces))
        return self._stream(blocks, "tool_use")

    def _check(self, body):
        messages = body["messages"]
        blocks = [block for message in messages for block in message["content"]]
        assert all(each["role"] == ("user", "assistant")[at % 2] for at, each in enumerate(messages)), "out of turn"
        assert all(block["text"].strip() for block in blocks if block["type"] == "text"), "blank text"
        assert json.dumps(body).count('"cache_control"') <= 4, "too many marks"
        check_tools((tool["name"], tool["input_schema"]) for tool in body["tools"])
        calls = [(block["id"], block["name"]) for block in blocks if block["type"] == "tool_use"]
        check_calls(calls, [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"])
        for place, message in enumerate(messages):
            for block in message["content"]:
                if block["type"] == "thinking":
                    assert block["signature"] == self._signature(body, place), "thinking after a changed prompt"
        self.thoughts_returned.append(sum(block["type"] == "thinking" for block in blocks))

    def _signature(self, body, count):
        """Of everything before a message, earlier thinking too, but for the cache marks."""
        before = [body.get("system", []), body["tools"], *(each["content"] for each in body["messages"][:count])]
        return digest([[block | {"cache_control": None} for block in blocks] for blocks in before])

    def _stream(self, blocks, ending):
        usage = {"input_tokens": 10, "output_tokens": 1}
        usage |= {"cache_read_input_tokens": 60, "cache_creation_input_tokens": 30}
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
        events = [{"type": "message_start", "message": message}]
        for index, (block, deltas) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        events.append({"type": "message_delta", "delta": {"stop_reason": ending}, "usage": {"output_tokens": 20}})
        return [*events, {"type": "message_stop"}]
