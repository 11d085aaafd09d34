import asyncio
import itertools
import socket
import subprocess
import sys
from contextlib import asynccontextmanager

import httpx
import pytest

from runs.kernel.messages import Request
from runs.kernel.providers.transport import proxy_for
from tests.kernel.providers.wire import HELLO
from tests.support.model_server import Raw, failure, hang
from tests.support.rig import KEY
from tests.support.waiting import eventually


def said(message, **more):
    return {"error": {"message": message, **more}}


REFUSALS = [
    (401, said("No."), "bad_key", False),
    (400, [said("Please pass a valid API key")], "bad_key", False),
    (403, said("Country not supported"), "forbidden", False),
    (404, {"error": "model 'm' not found"}, "not_found", False),
    (404, {"type": "error", "error": {"type": "not_found_error", "message": "model: m"}}, "not_found", False),
    (404, {"detail": "Not Found"}, "wrong_address", False),
    (402, said("Pay up"), "no_credit", False),
    (429, said("You exceeded your quota", type="insufficient_quota"), "no_credit", False),
    (400, said("Your credit balance is too low"), "no_credit", False),
    (429, said("Slow down"), "rate_limited", True),
    (429, said("Rate limit reached: reduce the length of the prompt, or try again later"), "rate_limited", True),
    (400, said("prompt is too long: 250000 tokens > 200000 maximum"), "context_overflow", False),
    (400, said("Too long", code="context_length_exceeded"), "context_overflow", False),
    (500, said("the request exceeds the available context size"), "context_overflow", False),
    (400, {"error": "m does not support tools"}, "no_tools", False),
    (400, {"object": "error", "message": '"auto" tool choice requires --enable-auto-tool-choice'}, "no_tools", False),
    (400, said("temperature is out of range"), "bad_request", False),
    (500, {"error": "model requires more system memory"}, "out_of_memory", False),
    (503, said("Loading model"), "overloaded", True),
    (529, said("Overloaded", type="overloaded_error"), "overloaded", True),
    (502, "<html>Bad gateway</html>", "server_error", True),
    (408, None, "server_error", True),
    (499, {}, "server_error", True),
]


@pytest.mark.parametrize("status, body, code, passing", REFUSALS)
async def test_a_refusal_is_classed_by_its_body_and_then_its_status(client, status, body, code, passing):
    error = await client.fail(failure(status, body))
    assert (error.code, error.passing, error.status, error.adjusted) == (f"model/{code}", passing, status, False)
    assert error.never_ran == (status < 500 and status not in (408, 499))


async def test_hints_name_the_exact_fix(client_for):
    ollama = client_for("ollama", model="ollama:{odd}:7b")
    assert (await ollama.fail(failure(404, {"error": "model not found"}))).hint == "Run `ollama pull {odd}:7b`."
    assert "params.num_ctx" in (await ollama.fail(failure(400, {"error": "exceeds the context length"}))).hint
    assert "Set MY_KEY" in (await ollama.fail(failure(401, {}))).hint
    assert "ANTHROPIC_API_KEY" in (await client_for("anthropic", key=None).fail(failure(401, {}))).hint


@pytest.mark.parametrize(
    "header, seconds", [("2.5", 2.5), ("Wed, 21 Oct 2015 07:28:00 GMT", 0), ("nan", None), ("-1", None)]
)
async def test_retry_after_is_seconds_or_a_date(openai, header, seconds):
    assert (await openai.fail(failure(429, {}, retry_after=header))).retry_after == seconds


async def test_no_credit_with_a_time_to_wait_passes(openai):
    assert (await openai.fail(failure(402, said("In flight"), retry_after="1"))).passing


@pytest.mark.parametrize("padding", [0, 490])
async def test_an_echoed_key_is_scrubbed_even_where_the_echo_is_cut(client, padding):
    echo = "x" * padding + KEY + "\x1b[2J\0"
    for turn in failure(401, said(echo)), Raw([echo], 500), client.wire.error(echo):
        error = await client.fail(turn)
        assert KEY[:8] not in error.message
        assert error.message.isprintable()


async def test_an_endless_error_body_is_read_only_so_far(client):
    error = await client.fail(Raw(itertools.repeat("x" * 10_000), 400))
    assert (error.status, len(error.message) < 700) == (400, True)


async def test_a_redirect_is_not_followed(client, model):
    error = await client.fail(failure(307, {}, location=f"{model.url}/elsewhere"))
    assert (error.code, len(client.script.heard)) == ("model/wrong_address", 1)


async def test_a_key_that_cannot_be_sent_is_named(client_for):
    assert (await client_for("openai", key="“sk-123456”").fail([])).code == "model/bad_key"


async def test_a_server_that_is_down_is_named_and_costs_nothing(client_for, protocol):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        error = await client_for(protocol, base_url=f"http://{address}?key=SECRET").fail([])
    assert (error.code, error.never_ran, error.passing) == ("model/unreachable", True, True)
    assert address in error.message
    assert "SECRET" not in error.message + error.hint


async def test_tls_to_a_plain_server_is_explained(client_for, model):
    error = await client_for("openai", base_url=model.url.replace("http", "https")).fail([])
    assert (error.never_ran, error.passing, "http://" in error.hint) == (True, False, True)


@asynccontextmanager
async def replying(data):
    """A server that writes these bytes, whatever they are, and hangs up. Yields its origin and what it heard."""
    heard = []

    async def serve(reader, writer):
        heard.append(await reader.read(65536))
        writer.write(data)
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", heard


HEAD = b"HTTP/1.1 200 OK\r\n"


@pytest.mark.parametrize(
    "data",
    [b"", b"SSH-2.0\r\n\r\n", HEAD + b"content-length: 99\r\n\r\n", HEAD + b"transfer-encoding: chunked\r\n\r\nzz\r\n"],
)
async def test_a_connection_lost_after_the_request_may_be_billed(client_for, data):
    async with replying(data) as (origin, heard):
        error = await client_for("openai", base_url=origin).fail([])
    assert (error.code, error.never_ran, error.passing, len(heard)) == ("model/broken_reply", False, True, 1)


async def test_cancelling_closes_the_connection(client):
    call = asyncio.create_task(client.ask(hang()))
    await eventually(lambda: hasattr(client, "script") and client.script.heard)
    call.cancel()
    assert await eventually(lambda: client.script.heard[0].hung_up_at)


@pytest.mark.parametrize(
    "provider, server, connections",
    [("openai-compat", "any", 1), ("llamacpp", "any", 3), ("openai-compat", "llama.cpp", 2)],
)
async def test_connections_are_reused_where_that_is_safe(client_for, provider, server, connections):
    client, peers = client_for("openai", provider=provider), set()

    class Noting(Raw):
        async def play(self, request, number):
            peers.add(request.transport.get_extra_info("peername"))
            return await super().play(request, number)

    for _ in range(3):
        await client.ask(Noting(client.says("Hi"), headers={"Server": server}))
    assert len(peers) == connections


async def test_calls_do_not_queue_for_a_connection(openai, model):
    script, body = model.script(hang()), openai.provider.encode(Request(HELLO, 100))
    calls = [asyncio.create_task(openai.provider.send(body, openai)) for _ in range(120)]
    assert await eventually(lambda: len(script.heard) == 120)
    for call in calls:
        call.cancel()
    await asyncio.wait(calls)


async def test_a_proxy_is_used_and_its_password_is_not_shown(client_for, monkeypatch):
    async with replying(b"HTTP/1.1 407 No\r\ncontent-length: 0\r\n\r\n") as (origin, heard):
        monkeypatch.setenv("https_proxy", origin.replace("//", "//user:hunter2@"))
        monkeypatch.setenv("no_proxy", "inside.invalid")
        error = await client_for("openai", base_url="https://model.invalid/v1").fail([])
    assert heard[0].startswith(b"CONNECT model.invalid:443")
    assert KEY.encode() not in heard[0]
    assert (error.never_ran, "407" in error.message, "hunter2" in error.message) == (True, True, False)
    assert [proxy_for(httpx.URL(f"https://{host}")) for host in ("a.inside.invalid", "localhost:1")] == [None, None]


@pytest.mark.parametrize("host, scheme", [("a..invalid", "http"), ("model.invalid", "socks5")])
async def test_an_unusable_address_or_proxy_is_an_error_before_any_connection(client_for, monkeypatch, host, scheme):
    async with replying(b"") as (origin, heard):
        monkeypatch.setenv("https_proxy", origin.replace("http", scheme))
        error = await client_for("openai", base_url=f"https://{host}").fail([])
    assert (error.code, error.never_ran, heard) == ("model/wrong_address", True, [])


def test_importing_providers_loads_no_heavy_library():
    program = "import sys, runs.kernel.probe, runs.kernel.providers.prices; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not {"httpx", "aiohttp", "genai_prices"} & set(loaded)
