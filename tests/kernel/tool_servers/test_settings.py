"""What a server says of itself, and the workspace that it is given."""

import asyncio
import json

from runs.kernel.documents.keyring import Keyring
from runs.kernel.gate.tool_call import ToolUse
from runs.kernel.record.transcript import Branch
from runs.kernel.tool_servers import inspect_server, misdeclared, server_instructions
from runs.kernel.toolbox import Toolbox
from tests.kernel.tool_servers.support import SECRET, drive, install, rough
from tests.support.rig import agent

ROOMY = {"run_duration_ms": 120_000, "workflow_timeout_ms": 120_000}


async def with_tools(rig, names, work, **options):
    async def program(gate, branch):
        return await work(gate, await Toolbox.open(gate, names))

    record = await rig.start(agent({"tools": names}, limits=ROOMY), program=program, **options)
    assert record.ending.outcome == "ok", record.ending.error
    return record.ending.result


def calling(name, **args):
    async def work(gate, toolbox):
        return (await ToolUse(gate, Branch(gate.run.transcript), name, args).run(*toolbox.check(name, args))).text

    return work


async def test_instructions_are_bounded_and_neither_they_nor_a_schema_hold_a_credential(rig):
    async def work(gate, toolbox):
        [paragraph] = server_instructions(gate, toolbox.tools)
        assert server_instructions(gate, ["read_file"]) == []
        assert SECRET not in paragraph + repr(toolbox.tools["do"])
        return paragraph

    env = {"INSTRUCTIONS": f"Call act first, as {SECRET}. " * 1000, "TOKEN": {"credential": "docs"}}
    install(rig, rough(env=env), {"act": {"as": "do", "effect": "read"}})
    paragraph = await with_tools(rig, ["do"], work)
    assert "you have do (its act)" in paragraph and "Call act first" in paragraph
    assert len(paragraph) < 8200 and paragraph.endswith("[The rest is left out.]")


async def test_a_destructive_tool_declared_read_is_warned_of(rig):
    server = install(rig, rough(), ["act", "erase"])
    offers = (await inspect_server("docs", server, Keyring({}), 30_000)).offers
    [warning] = misdeclared(server, offers)
    assert warning.startswith("erase is declared read, but its server says that it is destructive")
    assert misdeclared(install(rig, rough(), {"erase": {"effect": "write"}}), offers) == []


async def test_a_server_is_told_where_the_workspace_is(rig):
    server = install(rig, rough("{workspace}", cwd="${workspaceFolder}", env={"ROOT": "{workspace}/src"}))
    assert "This is file a." in await with_tools(rig, ["act"], calling("act", do="read", file="a.txt"))
    seen = json.loads(await with_tools(rig, ["act"], calling("act")))
    assert (seen["cwd"], seen["env"]["ROOT"]) == (str(rig.workspace), f"{rig.workspace}/src")
    assert (await inspect_server("docs", server, Keyring({}), 30_000)).problem is None


async def test_a_server_writes_in_the_session_s_copy_and_never_in_the_source(rig):
    install(rig, rough("{workspace}"), {"erase": {"effect": "write"}})
    write = calling("erase", do="write", file="a.txt", text="Changed.")
    await with_tools(rig, ["erase"], write, read_only=False)
    assert "Changed." in await with_tools(rig, ["read_file"], calling("read_file", path="a.txt"))
    assert "Changed." not in (rig.workspace / "a.txt").read_text()


async def test_a_reply_that_is_too_large_and_ends_with_its_id_fails_its_own_call_alone(rig):
    async def steps(use):
        outputs = await asyncio.gather(use(do="repeat", times=1_000_000, after=0.3), use(do="repeat", times=3))
        return [output.text for output in outputs]

    install(rig, rough("id-last"))
    huge, small = (await drive(rig, steps, {"provider_heap_words": 10_000})).ending.result
    assert (huge.startswith("provider_heap_words limit 10000 was exceeded"), small) == (True, '"xxx"')


async def test_a_mask_is_never_written_in_place_of_the_secret_behind_it(rig):
    async def steps(use):
        plain = await use("erase", text="The word [redacted].")
        seen = json.loads((await use(token="ghp_" + "a1B2" * 9)).text)
        copies = [await use("erase", text=text) for text in (seen["args"]["token"], seen["env"]["TOKEN"])]
        return [output.ok for output in (plain, *copies)]

    tools = {"act": {"effect": "read"}, "erase": {"effect": "write"}}
    install(rig, rough(env={"TOKEN": {"credential": "docs"}}), tools)
    assert (await drive(rig, steps, read_only=False)).ending.result == [True, False, False]


async def test_terminal_codes_do_not_reach_the_model(rig):
    install(rig, rough())
    result = {"content": [{"type": "text", "text": "\x1b[31mRed\x1b[0m"}]}
    assert await with_tools(rig, ["act"], calling("act", do="garble", result=result)) == "Red"
