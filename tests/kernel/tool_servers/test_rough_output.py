"""Servers that say too much, or the wrong thing."""

import asyncio
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as LiveServer
from hypothesis import given
from hypothesis import strategies as st

from runs.kernel.errors import Stop
from runs.kernel.tool_servers.link import VALUE_BYTES, Scale
from tests.kernel.tool_servers.support import SECRET, drive, install, results, rough
from tests.support.waiting import eventually

SMALL = {"provider_heap_words": 20_000}
GREETING = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "rough", "version": "1"}}
LISTING = {"tools": [{"name": "act", "inputSchema": {"type": "object"}}]}


@pytest.fixture
async def serve():
    """Starts an HTTP server that answers some methods with the given handlers. `DELETE` is the session's end."""
    servers = []

    async def start(handlers):
        async def handle(request):
            message = await request.json() if request.method == "POST" else {"method": request.method}
            if handler := handlers.get(message.get("method")):
                return await handler(request)
            if result := {"initialize": GREETING, "tools/list": LISTING}.get(message.get("method")):
                reply = {"jsonrpc": "2.0", "id": message["id"], "result": result}
                return web.json_response(reply, headers={"mcp-session-id": "s"})
            return web.Response(status=202)

        app = web.Application()
        app.router.add_route("*", "/mcp", handle)
        servers.append(server := LiveServer(app))
        await server.start_server()
        return {"type": "http", "url": str(server.make_url("/mcp")), "credential": "docs"}

    yield start
    for server in servers:
        await server.close()


def responds(status, **options):
    async def handler(request):
        return web.Response(status=status, **options)

    return handler


async def never(request):
    await asyncio.Event().wait()


@pytest.mark.parametrize("noise", ["line", "lines", "notices", "pings"])
async def test_a_flood_on_stdout_fails_the_call_and_ends_the_server(rig, noise, monkeypatch):
    monkeypatch.setattr("runs.kernel.tool_servers.stdio.MAX_WASTE_BYTES", 4_000_000)
    install(rig, rough())
    flooded, _, later = await results(rig, {"do": "flood", "of": noise}, {}, {}, limits=SMALL)
    assert flooded["limit"] == "provider_heap_words"
    assert later["output"] == "The tool server docs flooded its output, and was ended."


async def test_much_on_stderr_harms_nothing(rig):
    install(rig, rough())
    assert (await results(rig, {"do": "grumble"}, limits=SMALL))[0]["ok"]


async def test_a_short_reply_of_very_many_values_is_too_heavy(rig):
    install(rig, rough())
    result = {"content": [], "structuredContent": {"rows": [[]] * 5000}}
    [heavy] = await results(rig, {"do": "garble", "result": result}, limits=SMALL)
    assert heavy["limit"] == "provider_heap_words"


@given(st.lists(st.text('\\",[{x\n'), min_size=1), st.integers(1, 9))
def test_weight_counts_values_and_not_what_strings_hold(texts, step):
    encoded, scale = json.dumps(texts).encode(), Scale()
    for start in range(0, len(encoded), step):
        scale.add(encoded[start : start + step])
    assert scale.weight == len(encoded) + VALUE_BYTES * len(texts)


@pytest.mark.parametrize("result", [7, {"content": "text"}])
async def test_a_malformed_reply_fails_that_call_alone(rig, result):
    install(rig, rough())
    garbled, later = await results(rig, {"do": "garble", "result": result}, {})
    assert garbled["output"].startswith("The tool server docs failed: its reply") and later["ok"]


async def test_resources_are_quoted_or_described(rig):
    install(rig, rough())
    content = [
        {"type": "resource", "resource": {"uri": "docs://a", "text": "Page A"}},
        {"type": "resource", "resource": {"uri": "docs://b", "blob": "AAAAAA=="}},
    ]
    [shown] = await results(rig, {"do": "garble", "result": {"content": content}})
    assert shown["output"] == "[resource docs://a]\nPage A\n[resource docs://b: binary, 4 bytes, not shown]"


async def test_a_server_is_answered_a_ping_and_refused_all_else(rig):
    install(rig, rough())
    methods = ["ping", "sampling/createMessage", "roots/list", "elicitation/create"]
    answers = await results(rig, *({"do": "ask", "method": method} for method in methods))
    assert ["error" in json.loads(each["output"]) for each in answers] == [False, True, True, True]


@pytest.mark.parametrize(
    "kind, piece",
    [
        ("application/json", b" " * 4096),
        ("text/event-stream", b"data: x"),
        ("text/event-stream", b": still here\n\n"),
        ("text/event-stream", b'data: {"jsonrpc":"2.0","id":1,"method":"ping"}\n\n'),
    ],
    ids=["body", "line", "comments", "pings"],
)
async def test_an_endless_http_reply_fails_the_call(rig, serve, kind, piece):
    async def endless(request):
        response = web.StreamResponse(headers={"content-type": kind})
        await response.prepare(request)
        while True:
            await response.write(piece * 100)
            await asyncio.sleep(0)

    install(rig, await serve({"tools/call": endless}))
    assert (await results(rig, {}, limits=SMALL))[0]["limit"] == "provider_heap_words"


@pytest.mark.parametrize(
    "handler, words",
    [
        (responds(401), "HTTP 401; check its Key"),
        (responds(200, text="<p>Hello", content_type="text/html"), "text/html"),
        (responds(200, body=b"x", headers={"content-encoding": "gzip"}), "compressed"),
    ],
)
async def test_a_wrong_http_answer_is_explained(rig, serve, handler, words):
    install(rig, await serve({"initialize": handler, "server/discover": handler}))
    assert words in (await drive(rig)).ending.error["message"]


async def test_a_dropped_connection_fails_the_call_and_names_the_address(rig, serve):
    async def drop(request):
        request.transport.abort()
        return web.Response()

    install(rig, transport := await serve({"tools/call": drop}))
    assert transport["url"].split("/")[2] in (await results(rig, {}))[0]["output"]


async def test_a_redirect_to_another_origin_is_not_followed(rig, serve):
    reached = []

    async def note(request):
        reached.append(request)
        return web.Response()

    elsewhere = await serve({"tools/call": note})
    install(rig, await serve({"tools/call": responds(307, headers={"location": elsewhere["url"]})}))
    [moved] = await results(rig, {})
    assert "not followed" in moved["output"] and SECRET not in moved["output"] and not reached


async def test_an_http_server_that_will_not_close_is_left_at_the_deadline(rig, serve):
    install(rig, await serve({"DELETE": never}), limits={"provider_cleanup_timeout_ms": 200})
    record = await drive(rig)
    assert (record.ending.outcome, record.of("limit_exceeded")[0]["limit"]) == ("ok", "provider_cleanup_timeout_ms")


async def test_a_kill_does_not_wait_for_an_http_server(rig, serve):
    install(rig, await serve(dict.fromkeys(["tools/call", "notifications/cancelled", "DELETE"], never)))
    record = drive(rig, lambda use: use())
    await eventually(lambda: record.of("tool_call"))
    record.run.stop(Stop.requested("ann"))
    assert (await record).ending.outcome == "killed" and not record.of("limit_exceeded")
