import asyncio
import base64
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


FREE, BILLED = "free", "may be billed"
STOPS, RETRIES, WAITS = "stops", "retries", "waits"
REFUSALS = [
    (401, said("No."), "bad_key", FREE, STOPS),
    (400, [said("Please pass a valid API key")], "bad_key", FREE, STOPS),
    (403, said("Country not supported"), "forbidden", FREE, STOPS),
    (404, {"error": "model 'm' not found"}, "not_found", FREE, STOPS),
    (404, {"type": "error", "error": {"type": "not_found_error", "message": "model: m"}}, "not_found", FREE, STOPS),
    (404, said("No such thing here", code="DeploymentNotFound"), "not_found", FREE, STOPS),
    (404, said("No endpoints found that satisfy the max price for this request"), "price_too_low", FREE, STOPS),
    (404, {"detail": "Not Found"}, "wrong_address", FREE, STOPS),
    (402, said("Pay up"), "no_credit", FREE, STOPS),
    (429, said("You exceeded your quota", type="insufficient_quota"), "no_credit", FREE, STOPS),
    (400, said("Your credit balance is too low"), "no_credit", FREE, STOPS),
    (429, said("Slow down"), "rate_limited", FREE, WAITS),
    (429, said("Rate limit reached: reduce the length of the prompt, or try again later"), "rate_limited", FREE, WAITS),
    (400, said("prompt is too long: 250000 tokens > 200000 maximum"), "context_overflow", FREE, STOPS),
    (400, said("Too long", code="context_length_exceeded"), "context_overflow", FREE, STOPS),
    (500, said("the request exceeds the available context size"), "context_overflow", BILLED, STOPS),
    (400, {"error": "m does not support tools"}, "no_tools", FREE, STOPS),
    (400, {"object": "error", "message": "requires --enable-auto-tool-choice"}, "no_tools", FREE, STOPS),
    (400, said("temperature is out of range"), "bad_request", FREE, STOPS),
    (500, {"error": "model requires more system memory"}, "out_of_memory", BILLED, STOPS),
    (503, said("Loading model"), "overloaded", FREE, WAITS),
    (529, said("Overloaded", type="overloaded_error"), "overloaded", FREE, WAITS),
    (503, "<html>Service unavailable</html>", "overloaded", BILLED, RETRIES),
    (502, "<html>Bad gateway</html>", "server_error", BILLED, RETRIES),
    (408, None, "server_error", BILLED, RETRIES),
    (499, {}, "server_error", BILLED, RETRIES),
]


def fate(error):
    if not error.passing:
        return FREE if error.never_ran else BILLED, STOPS
    return FREE if error.never_ran else BILLED, WAITS if error.busy else RETRIES


@pytest.mark.parametrize("status, body, code, bill, then", REFUSALS)
async def test_a_refusal_is_classed_by_its_body_and_then_its_status(client, status, body, code, bill, then):
    error = await client.fail(failure(status, body))
    assert (error.code, error.status, error.adjusted) == (f"model/{code}", status, False)
    assert fate(error) == (bill, then)


async def test_an_overload_inside_a_reply_is_free_only_before_any_output(client):
    overload = client.wire.error("Overloaded")
    assert fate(await client.fail(overload)) == (FREE, WAITS)
    assert fate(await client.fail(client.wire.unfinished("Half") + overload)) == (BILLED, RETRIES)


async def test_a_request_above_a_minute_s_allowance_must_shrink_and_not_wait(openai):
    words = "Request too large for model `m` on tokens per minute (TPM): Limit 6000, Requested 9100, please reduce it."
    error = await openai.fail(failure(413, said(words, code="rate_limit_exceeded"), retry_after="30"))
    assert (error.code, error.context_tokens, error.passing) == ("model/context_overflow", 6000, False)


async def test_the_server_may_say_whether_to_retry(openai):
    assert not (await openai.fail(failure(500, {}, x_should_retry="false"))).passing
    assert (await openai.fail(failure(400, {}, x_should_retry="true"))).passing


@pytest.mark.parametrize(
    "body, headers, seconds",
    [
        ({}, {"retry_after_ms": "1500", "retry_after": "2"}, 1.5),
        ([said("Over quota", details=[{"retryDelay": "37s"}])], {}, 37),
        (said("Please try again in 1m2.5s. Need more?"), {}, 62.5),
        (said("Please try again in 250ms."), {}, 0.25),
        (said("Please retry after 6 seconds."), {}, 6),
        (said("Please try again in a moment."), {}, None),
    ],
)
async def test_a_wait_is_read_wherever_it_is_named(openai, body, headers, seconds):
    assert (await openai.fail(failure(429, body, **headers))).retry_after == seconds


@pytest.mark.parametrize(
    "host, is_direct",
    [
        *[(host, True) for host in ("127.9.9.9", "[::1]", "app.localhost", "10.1.2.3:8000", "[fd00::7]")],
        *[(host, False) for host in ("10.2.0.1", "notlocalhost", "model.invalid")],
    ],
)
def test_no_proxy_may_name_ranges_and_loopback_needs_no_naming(monkeypatch, host, is_direct):
    monkeypatch.setenv("http_proxy", "http://proxy.invalid:3128")
    monkeypatch.setenv("no_proxy", "inside.invalid, 10.1.0.0/16,fd00::/8,bad/range")
    assert (proxy_for(httpx.URL(f"http://{host}")) is None) == is_direct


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
    call = asyncio.create_task(client.ask(Raw(["Too late."], gap=3600)))
    await eventually(lambda: hasattr(client, "script") and client.script.heard)
    call.cancel()
    assert await eventually(lambda: client.script.heard[0].hung_up_at)


@pytest.mark.parametrize(
    "provider, server, connections",
    [("openai-compat", "any", 1), ("llamacpp", "any", 3), ("openai-compat", "llama.cpp", 3)],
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
    assert KEY.encode() not in heard[0] and base64.b64encode(b"user:hunter2") in heard[0]
    assert (error.never_ran, "407" in error.message, "hunter2" in error.message) == (True, True, False)
    assert [proxy_for(httpx.URL(f"https://{host}")) for host in ("a.inside.invalid", "localhost:1")] == [None, None]


async def test_a_plain_http_proxy_gets_the_whole_address_and_its_login_as_typed(client_for, monkeypatch):
    async with replying(b"HTTP/1.1 407 No\r\ncontent-length: 0\r\n\r\n") as (origin, heard):
        monkeypatch.setenv("http_proxy", origin.replace("//", "//a%40b:p%C3%A4%25s%3A@"))
        await client_for("openai", base_url="http://model.invalid/v1").fail([])
    assert heard[0].startswith(b"POST http://model.invalid/v1/chat/completions ")
    assert base64.b64encode("a@b:pä%s:".encode()) in heard[0]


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
