"""Agents and calls on well-behaved servers, over each transport."""

import asyncio
import json
import shutil
import subprocess
import sys

import pytest
from mcp import ClientSession, MCPError

from runs.kernel.errors import Refusal
from runs.kernel.terms.terms import Audience
from tests.kernel.tool_servers.support import HERE, SECRET, drive, install, results, rough, stdio
from tests.support.model_server import answer, call
from tests.support.rig import agent

SDK_SERVER = [sys.executable, str(HERE / "sdk_server.py")]
ROOMY = {"run_duration_ms": 120_000}


@pytest.fixture(scope="module", params=["stdio", "http events", "http json"])
def transport(request):
    if request.param == "stdio":
        yield stdio(*SDK_SERVER, env={"TOKEN": {"credential": "docs"}})
        return
    with subprocess.Popen([*SDK_SERVER, *request.param.split()], stdout=subprocess.PIPE) as server:
        yield {"type": "http", "url": f"http://127.0.0.1:{int(server.stdout.readline())}/mcp", "credential": "docs"}
        server.kill()


async def test_an_agent_uses_a_tool_by_its_mapped_name(rig, transport):
    install(rig, transport, {"lookup": {"as": "docs_lookup", "effect": "read"}})
    calls = [("lookup", {"topic": "a"}), ("docs_lookup", {"topic": [7]}), ("docs_lookup", {"topic": "tides"})]
    script = rig.model.script(*(call(*each) for each in calls), answer())
    bundle = agent({"tools": ["docs_lookup"], "require_tool": "docs_lookup"}, limits=ROOMY)
    record = await rig.start(bundle, script, has_workspace=False)
    assert (record.ending.answer, script.offered) == ("Done.", ["docs_lookup"])
    assert script.heard[0].body["tools"][0]["function"]["description"] == "Look a topic up."
    assert "no tool called lookup" in script.results[0]
    assert "topic: [7] is not of type 'string'" in script.results[1]
    assert script.results[2] == "tides at depth 2"
    assert record.of("tool_call")[2]["args"] == {"topic": "tides", "depth": 2}
    assert record.ending.peaks["protocol_errors"] == 2


async def test_every_kind_of_result_becomes_text(rig, transport):
    names = ["refuse", "figures", "picture", "offers", "token"]
    install(rig, transport, names)
    refused, figures, picture, offers, token = await results(rig, *({"name": name} for name in names))
    assert (refused["ok"], refused["output"]) == (False, "No such page.")
    assert figures["output"] == '{"pages":3}'
    assert picture["output"] == "[image: image/png, 100 bytes, not shown]"
    assert offers["output"] == "{}"
    assert token["output"][::-1].removeprefix("Bearer ") == SECRET


async def test_a_refused_handshake_leads_to_the_protocol_that_has_none(rig, transport, monkeypatch):
    async def refused(session):
        raise MCPError(code=-32601, message="Method not found")

    monkeypatch.setattr(ClientSession, "initialize", refused)
    install(rig, transport, ["lookup"])
    assert (await results(rig, {"name": "lookup", "topic": "tides"}))[0]["output"] == "tides at depth 2"


async def test_a_huge_or_abandoned_call_spares_the_others(rig, transport):
    async def steps(use):
        abandoned = asyncio.create_task(use("nap", seconds=600))
        outputs = await asyncio.gather(use("nap", seconds=0.3), use("repeat", times=3_000_000))
        abandoned.cancel()
        await asyncio.wait([abandoned])
        return [output.text for output in (*outputs, await use("repeat", times=3))]

    install(rig, transport, ["nap", "repeat"])
    record = await drive(rig, steps, {"provider_heap_words": 10_000})
    rested, huge, small = record.ending.result
    assert (rested, small) == ("Rested.", "xxx")
    assert huge.startswith("provider_heap_words limit 10000 was exceeded")
    assert [breach["fatal"] for breach in record.of("limit_exceeded")] == [False]
    assert record.ending.peaks["provider_heap_words"] < 20_000


@pytest.mark.parametrize("read_only", [True, False])
async def test_read_only_mode_withholds_a_write_tool(rig, read_only):
    install(rig, rough(), {"act": {"effect": "read"}, "erase": {"effect": "write"}})
    script = rig.model.script(call("erase"), answer())
    bundle = agent({"tools": ["act", "erase"]}, limits=ROOMY)
    record = await rig.start(bundle, script, has_workspace=False, read_only=read_only)
    assert script.offered == (["act"] if read_only else ["act", "erase"])
    assert record.of("tool_result")[0]["ok"] is not read_only


async def test_only_a_listed_tenant_has_the_tools(rig):
    install(rig, rough(), tenants=["acme"])
    assert (await drive(rig, audience=Audience("acme"))).ending.outcome == "ok"
    for audience in (Audience("other"), Audience("acme", visitor=True)):
        with pytest.raises(Refusal, match="nor granted"):
            drive(rig, audience=audience)
    install(rig, rough())
    with pytest.raises(Refusal, match="nor granted"):
        drive(rig, audience=Audience("acme"))


@pytest.mark.skipif(not shutil.which("mcp-server-time"), reason="needs the program mcp-server-time")
async def test_an_agent_uses_the_published_time_server(rig):
    install(rig, stdio("mcp-server-time", "--local-timezone", "UTC"), ["convert_time"])
    noon = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    script = rig.model.script(call("convert_time", noon), answer("Nine in the evening."))
    bundle = agent({"tools": ["convert_time"], "require_tool": "convert_time"}, limits=ROOMY)
    record = await rig.start(bundle, script, has_workspace=False)
    assert record.ending.answer == "Nine in the evening."
    assert json.loads(script.results[0])["target"]["datetime"].endswith("T21:00:00+09:00")
