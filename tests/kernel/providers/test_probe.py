import asyncio
import json
import socket
import uuid
from dataclasses import dataclass

import pytest
from aiohttp import web

from runs.kernel.documents.host import Credential, Model
from runs.kernel.documents.keyring import Keyring
from runs.kernel.probe import check_connection, probe_model
from runs.kernel.providers import close_connections
from tests.kernel.providers.wire import PROTOCOLS
from tests.support.rig import KEY


@dataclass
class Server:
    """A model server that is sound, but for the faults that a test switches on."""

    wire: object
    name: str
    url: str = ""
    listed: list | None = None
    status: int = 200
    delay: float = 0
    drops_tools: bool = False
    calls_tools: bool = True
    refuses_forcing: bool = False
    words: int = 16
    extra_prompt: int = 0
    reports_usage: bool = True
    calls: int = 0

    async def serve(self, request):
        await asyncio.sleep(self.delay)
        if self.status != 200:
            return web.json_response({"error": f"Not with {KEY}"}, status=self.status)
        if request.method == "POST":
            return self._chat(await request.json())
        if self.listed is None:
            raise web.HTTPNotFound
        key, field = ("models", "name") if request.path == "/api/tags" else ("data", "id")
        return web.json_response({key: [{field: name} for name in self.listed]})

    def _chat(self, body):
        self.calls += 1
        if self.refuses_forcing and "tool_choice" in body:
            return web.json_response({"error": "No tool_choice here"}, status=400)
        tools = "tools" in body and not self.drops_tools
        usage = (30 + 80 * tools + self.extra_prompt, self.words) if self.reports_usage else None
        if tools and self.calls_tools:
            return web.Response(text="".join(self.wire.lines(calls=[("c", "read_file", "{}")], usage=usage)))
        return web.Response(text="".join(self.wire.lines(["a "] * self.words, usage=usage, cut=self.words == 16)))

    async def check(self, probe=probe_model, timeout_ms=30_000, credential=None, **settings):
        credential = credential or Credential(literal=KEY)
        settings = {"model": f"{self.wire.provider}:{self.name}", "base_url": self.url, "credential": "key"} | settings
        settings |= getattr(self.wire, "settings", {})
        model = Model(source="llm", **settings)
        self.report = await probe("main", model, Keyring({"key": credential}), credential, timeout_ms)
        return {check.name: check for check in self.report.checks}


@pytest.fixture
async def server(protocol):
    name = f"m{uuid.uuid4().hex[:8]}"
    server = Server(PROTOCOLS[protocol], name, listed=[f"{name}:latest"])
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", server.serve)
    runner = web.AppRunner(app, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    server.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    yield server
    await close_connections()
    await runner.cleanup()


def not_ok(checks):
    return {name: check.status for name, check in checks.items() if check.status != "ok" and name != "obeys forcing"}


async def test_a_sound_server_passes(server, protocol):
    checks = await server.check()
    assert (len(checks), not_ok(checks)) == (6, {})
    assert checks["obeys forcing"].status == ("warning" if protocol == "ollama" else "ok")
    assert json.loads(json.dumps(server.report.json()))["ok"] is True


async def test_a_server_that_drops_tools_is_told_from_a_weak_model(server):
    server.calls_tools = False
    assert "stronger model" in (await server.check())["calls a tool"].hint
    server.drops_tools = True
    checks = await server.check()
    assert (not_ok(checks), server.report.ok) == ({"calls a tool": "failed"}, False)
    assert "drops tools" in checks["calls a tool"].detail


@pytest.mark.parametrize("words, usage, status", [(40, True, "failed"), (900, False, "failed"), (3, True, "warning")])
async def test_an_ignored_cap_is_caught_and_an_untested_one_is_not_passed(server, words, usage, status):
    server.words, server.reports_usage = words, usage
    assert (await server.check())["obeys the output cap"].status == status


async def test_refused_forcing_is_only_a_warning(server):
    server.refuses_forcing = True
    assert ((await server.check())["obeys forcing"].status, server.report.ok) == ("warning", True)


async def test_missing_usage_fails_a_model_that_guarantees_it(server):
    server.reports_usage = False
    assert not_ok(await server.check()) == {"reports usage": "warning"}
    assert not_ok(await server.check(usage_guarantees={"tokens": True})) == {"reports usage": "failed"}


async def test_a_prompt_above_its_reservation_fails(server):
    server.extra_prompt = 5000
    assert not_ok(await server.check()) == {"reports usage": "failed"}


async def test_a_server_with_no_list_is_judged_by_a_call(server):
    server.listed = None
    assert not_ok(await server.check(check_connection)) == {"present": "warning"}
    assert server.calls == 0
    assert not_ok(await server.check()) == {}


async def test_an_unlisted_model_gets_the_nearest_name(server, protocol):
    server.listed = [f"{server.name}x"]
    present = (await server.check(check_connection))["present"]
    assert present.status == ("failed" if protocol == "ollama" else "warning")
    assert f"did you mean {server.name}x" in present.detail


async def test_a_wrong_key_fails_without_being_shown(server):
    server.status = 401
    checks = await server.check()
    assert [check.status for check in checks.values()] == ["failed"] + ["skipped"] * 5
    assert KEY not in json.dumps(server.report.json())


async def test_an_unset_variable_is_named(server):
    assert "PLNT_NO_SUCH_KEY" in (await server.check(credential=Credential(env="PLNT_NO_SUCH_KEY")))["reachable"].hint


async def test_a_server_that_is_down_is_named(server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert url in (await server.check(check_connection, base_url=url))["reachable"].detail


async def test_a_slow_check_names_its_limit_and_the_cure(server):
    server.delay = 3600
    assert (await server.check(check_connection, 100))["reachable"].detail == (
        "doctor_connectivity_timeout_ms limit 100 was exceeded; "
        "raise limits.doctor_connectivity_timeout_ms in the host policy"
    )
