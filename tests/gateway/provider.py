"""A turn for the test server that speaks all three protocols, streamed or not, as real clients need them.

It calls the tools that it is offered, one a step and in order, and then answers.
"""

import json
import uuid

from aiohttp import web

ANSWER = "It is sunny."
ARGUMENTS = '{"city": "Oslo"}'
PROMPT, COMPLETION = 30, 10


class Provider:
    def __init__(self, text=ANSWER):
        self.text = text

    async def play(self, request, number):
        body = await request.json()
        said = json.dumps(body.get("messages") or body["input"])
        done = sum(map(said.count, ['"tool_call_id"', '"tool_use_id"', '"function_call_output"']))
        tools = [tool.get("function", tool)["name"] for tool in body.get("tools", [])]
        call = (f"call_{uuid.uuid4().hex}", tools[done]) if done < len(tools) else None
        whole, events = getattr(self, f"_{request.path.rpartition('/')[2]}")(call)
        if not body.get("stream"):
            return web.json_response(whole)
        return web.Response(text="".join(map(_frame, events)), content_type="text/event-stream")

    def _completions(self, call):
        message, ending = {"role": "assistant", "content": self.text}, "stop"
        if call:
            function = {"name": call[1], "arguments": ARGUMENTS}
            message = {
                "role": "assistant",
                "tool_calls": [{"index": 0, "id": call[0], "type": "function", "function": function}],
            }
            ending = "tool_calls"
        usage = {"prompt_tokens": PROMPT, "completion_tokens": COMPLETION, "total_tokens": PROMPT + COMPLETION}
        head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
        choice = {"index": 0, "message": message, "finish_reason": ending}
        return head | {"object": "chat.completion", "choices": [choice], "usage": usage}, [
            head | {"choices": [{"index": 0, "delta": message}], "usage": None},
            head | {"choices": [{"index": 0, "delta": {}, "finish_reason": ending}], "usage": None},
            head | {"choices": [], "usage": usage},
            "[DONE]",
        ]

    def _responses(self, call):
        place = {"output_index": 0, "item_id": "item"}
        if call:
            opening = {"type": "function_call", "id": "item", "call_id": call[0], "name": call[1], "arguments": ""}
            item = opening | {"arguments": ARGUMENTS}
            deltas = [place | {"type": "response.function_call_arguments.delta", "delta": ARGUMENTS}]
        else:
            part, place = {"type": "output_text", "text": "", "annotations": []}, place | {"content_index": 0}
            opening = {"type": "message", "id": "item", "role": "assistant", "status": "completed", "content": []}
            item = opening | {"content": [part | {"text": self.text}]}
            deltas = [
                place | {"type": "response.content_part.added", "part": part},
                place | {"type": "response.output_text.delta", "delta": self.text, "logprobs": []},
            ]
        head = {"id": f"resp_{uuid.uuid4().hex}", "object": "response", "created_at": 1, "model": "m", "output": []}
        usage = {"input_tokens": PROMPT, "output_tokens": COMPLETION, "total_tokens": PROMPT + COMPLETION}
        usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
        whole = head | {"status": "completed", "output": [item], "usage": usage}
        return whole, [
            {"type": "response.created", "response": head | {"status": "in_progress"}},
            {"type": "response.output_item.added", "output_index": 0, "item": opening},
            *deltas,
            {"type": "response.output_item.done", "output_index": 0, "item": item},
            {"type": "response.completed", "response": whole},
        ]

    def _messages(self, call):
        if call:
            opening = {"type": "tool_use", "id": call[0], "name": call[1], "input": {}}
            block, ending = opening | {"input": json.loads(ARGUMENTS)}, "tool_use"
            delta = {"type": "input_json_delta", "partial_json": ARGUMENTS}
        else:
            opening, block, ending = {"type": "text", "text": ""}, {"type": "text", "text": self.text}, "end_turn"
            delta = {"type": "text_delta", "text": self.text}
        usage = {"input_tokens": PROMPT, "output_tokens": COMPLETION}
        head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
        return head | {"content": [block], "stop_reason": ending}, [
            {"type": "message_start", "message": head},
            {"type": "content_block_start", "index": 0, "content_block": opening},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": ending}, "usage": {"output_tokens": COMPLETION}},
            {"type": "message_stop"},
        ]


def _frame(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
