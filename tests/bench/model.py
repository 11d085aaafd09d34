"""A model server that costs little. A message with `reads=N pause=MS` gets N reads and then an answer."""

import asyncio
import json
import re
import socket
import time

from aiohttp import web

ANSWER = "These files hold nothing that needs to be changed before the release."
ORDERS = re.compile(r"reads=(\d+) pause=(\d+)")
FILES = 100
waiting, hung_up = set(), {}


def deltas_for(done, wanted):
    if done >= wanted:
        return [{"content": f"{word} "} for word in ANSWER.split()], "stop"
    # Past the last file it reads them again, under other spellings, or the loop detector would end the run.
    path = "./" * (done // FILES) + f"file{done % FILES}.txt"
    opening = {"id": f"call{done}", "type": "function", "function": {"name": "read_file", "arguments": ""}}
    pieces = [opening, *({"function": {"arguments": text}} for text in ('{"path": ', f'"{path}"}}'))]
    return [{"tool_calls": [{"index": 0} | piece]} for piece in pieces], "tool_calls"


def chunk(**fields):
    return (
        f"data: {json.dumps({'id': 'c', 'object': 'chat.completion.chunk', 'created': 0, 'model': 'm'} | fields)}\n\n"
    )


async def complete(request):
    messages = (await request.json())["messages"]
    task = next(message["content"] for message in reversed(messages) if message["role"] == "user")
    reads, pause = map(int, ORDERS.search(task).groups())
    try:
        waiting.add(task)
        await asyncio.sleep(pause / 1000)
    except asyncio.CancelledError:
        hung_up[task] = time.time()
        raise
    finally:
        waiting.discard(task)
    deltas, reason = deltas_for(sum(message["role"] == "tool" for message in messages), reads)
    choices = [{"delta": delta} for delta in [{"role": "assistant"}, *deltas]] + [
        {"delta": {}, "finish_reason": reason}
    ]
    usage = chunk(choices=[], usage={"prompt_tokens": 30, "completion_tokens": 10, "total_tokens": 40})
    body = "".join(chunk(choices=[{"index": 0} | choice]) for choice in choices) + usage + "data: [DONE]\n\n"
    return web.Response(text=body, content_type="text/event-stream")


async def state(_request):
    return web.json_response({"waiting": list(waiting), "hung_up": hung_up})


if __name__ == "__main__":
    app = web.Application(client_max_size=2**27)
    app.add_routes([web.post("/v1/chat/completions", complete), web.get("/state", state)])
    listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    web.run_app(app, sock=listener, backlog=4096, handler_cancellation=True, access_log=None, print=None)
