"""A live model server on loopback that says what a test tells it to."""

import asyncio
import itertools
import json
import re
import threading
import time
from dataclasses import dataclass, field

from aiohttp import web

CUE = re.compile(r"<cue (\d+)>")


@dataclass
class Turn:
    """A well-formed reply in OpenAI's streaming format."""

    text: str = ""
    calls: list = field(default_factory=list)
    usage: tuple | None = (30, 10)
    delay: float = 0

    async def play(self, request, number):
        await asyncio.sleep(self.delay)
        deltas = [{"content": piece} for piece in re.findall(r"\S+\s*|\s+", self.text)]
        for index, (name, args) in enumerate(self.calls):
            function = {"name": name, "arguments": args if isinstance(args, str) else json.dumps(args)}
            deltas.append({"tool_calls": [{"index": index, "id": f"c{number}_{index}", "function": function}]})
        chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
        chunks.append({"choices": [{"delta": {}, "finish_reason": "tool_calls" if self.calls else "stop"}]})
        if self.usage:
            chunks.append(
                {"choices": [], "usage": {"prompt_tokens": self.usage[0], "completion_tokens": self.usage[1]}}
            )
        body = "".join(f"data: {data}\n\n" for data in [*map(json.dumps, chunks), "[DONE]"])
        return web.Response(text=body, content_type="text/event-stream")


@dataclass
class Raw:
    """Any reply at all. `pieces` may be endless; each is written after `gap` seconds."""

    pieces: object
    status: int = 200
    content_type: str = "text/event-stream"
    headers: dict = field(default_factory=dict)
    gap: float = 0

    async def play(self, request, number):
        response = web.StreamResponse(status=self.status, headers={"content-type": self.content_type} | self.headers)
        await response.prepare(request)
        for piece in self.pieces:
            await asyncio.sleep(self.gap)
            await response.write(piece.encode() if isinstance(piece, str) else piece)
        return response


def answer(text="Done.", **more):
    return Turn(text, **more)


def call(tool, args=None, **more):
    return Turn(calls=[(tool, {} if args is None else args)], **more)


def look(path="a.txt", **more):
    return call("read_file", {"path": path}, **more)


def hang():
    return Turn("Too late.", delay=3600)


def failure(status, body, **headers):
    return Raw([json.dumps(body)], status, "application/json", {k.replace("_", "-"): v for k, v in headers.items()})


@dataclass
class Heard:
    path: str
    headers: dict
    body: dict
    at: float
    hung_up_at: float | None = None


@dataclass
class Script:
    """Turns played in order to requests whose latest cue is `script.cue`. The last turn repeats."""

    cue: str
    turns: tuple
    heard: list = field(default_factory=list)

    @property
    def results(self):
        """The tool results in the latest request."""
        return [message["content"] for message in self.heard[-1].body["messages"] if message["role"] == "tool"]

    @property
    def offered(self):
        return [tool["function"]["name"] for tool in self.heard[0].body.get("tools", [])]


class ModelServer:
    """Runs on a thread of its own, so that both plain and async tests, and other processes, can use it."""

    def __init__(self):
        self.scripts = []
        self.pages = {}  # What a GET of each path, with its query, answers.
        self.fetched = []
        self._numbers = itertools.count()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.origin = self._in_thread(self._listen())
        self.url = f"{self.origin}/v1"

    def script(self, *turns):
        """A request with no cue in it gets the newest script. A turn may be a function of the request's body."""
        self.scripts.append(Script(f"<cue {len(self.scripts)}>", turns))
        return self.scripts[-1]

    def close(self):
        self._in_thread(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _in_thread(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _listen(self):
        app = web.Application(client_max_size=2**27)
        app.router.add_post("/{path:.*}", self._serve)
        app.router.add_get("/{path:.*}", self._serve_page)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.05, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _serve_page(self, request):
        self.fetched.append(request.path_qs)
        if request.path_qs not in self.pages:
            return web.Response(status=405)
        return web.json_response(self.pages[request.path_qs])

    async def _serve(self, request):
        body = await request.json()
        spoken = [message for message in body.get("messages", []) if message.get("role") == "user"]
        cues = CUE.findall(json.dumps(spoken))
        script = self.scripts[int(cues[-1]) if cues else -1]
        heard = Heard(request.path, {k.lower(): v for k, v in request.headers.items()}, body, time.time())
        turn = script.turns[min(len(script.heard), len(script.turns) - 1)]
        if request.path.endswith("/responses") and (isinstance(turn, Turn) or callable(turn)):
            raise web.HTTPNotFound  # Such turns are in chat completions.
        script.heard.append(heard)
        try:
            return await (turn(body) if callable(turn) else turn).play(request, next(self._numbers))
        except asyncio.CancelledError, ConnectionError:
            heard.hung_up_at = time.time()
            raise asyncio.CancelledError from None
