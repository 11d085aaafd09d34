"""These assert on what the runtime did, never on the model's opinion."""

import asyncio

import pytest

from runs.kernel.documents.host import Model
from runs.kernel.documents.keyring import Keyring
from runs.kernel.errors import Stop
from runs.kernel.probe import check_connection, probe_model
from runs.kernel.providers import open_remote
from tests.kernel.providers.conversation import Conversation
from tests.live.reviewer import LiveRig, passed_a_reservation, sent_unread_text
from tests.live.servers import CONTEXT_TOKENS, NAME, OUTPUT_CAP
from tests.support.rig import agent
from tests.support.waiting import eventually

pytestmark = pytest.mark.live
TALKER = agent({"tools": []}, budget={"wall_seconds": 600})


@pytest.fixture
def live(server, tmp_path):
    return LiveRig(server, tmp_path)


async def doctor(settings, probe=probe_model):
    report = await probe("main", Model(**settings), Keyring({}), None, 300_000)
    return {check.name: check for check in report.checks}


async def test_the_doctor_passes_a_sound_server(server):
    checks = await doctor(server | {"params": server["params"] | {"temperature": 0}})
    for name in "reachable", "present", "calls a tool", "obeys the output cap", "reports usage":
        assert checks[name].status == "ok", checks[name]


async def test_the_reviewer_sends_nothing_unread_and_stays_in_its_reservations(live):
    run = await live.review()
    assert run.of("model_result")
    assert not any(result["estimated"] for result in run.of("model_result"))
    assert {error["code"] for error in run.of("model_error")} <= {"model/empty_reply", "model/output_cap"}
    assert not sent_unread_text(run)
    assert not passed_a_reservation(run)


@pytest.mark.parametrize("protocol", ["its own", "responses", "messages"])
async def test_a_session_goes_on_in_each_protocol_that_the_server_speaks(server, protocol):
    borrowed = {
        "responses": {"model": f"openai:{NAME}", "protocol": "responses"},
        "messages": {"model": f"anthropic:{NAME}"},
    }
    settings = server | {"params": {"temperature": 0}} | borrowed[protocol] if protocol in borrowed else server
    conversation = Conversation(await open_remote(Model(**settings), Keyring({}), None), OUTPUT_CAP)
    await conversation.hold_it()
    assert len(conversation.replies) >= 3
    assert conversation.kept_its_bounds


async def test_the_context_s_size_is_found(server):
    provider = await open_remote(Model(**server), Keyring({}), None)
    assert await provider.context_tokens() == CONTEXT_TOKENS


async def test_a_reservation_bounds_text_that_takes_a_token_for_each_byte(live):
    live.configure(params=live.host.models["main"].params.model_dump() | {"max_tokens": 4})
    run = await live.start(TALKER, "ᚠᛇᚻ𐍈𓀀" * 12)
    assert run.of("model_result")[0]["prompt_tokens"] > 150
    assert not passed_a_reservation(run)


async def test_a_kill_in_mid_generation_frees_the_server(live, server):
    live.configure(params=server["params"] | {"max_tokens": 3000, "temperature": 0})
    run = live.start(TALKER, "Write a story of two thousand words about a gardener.")
    await eventually(lambda: len(run.drafts) > 2, 300)
    run.run.stop(Stop.requested("a test"))
    await run
    assert (run.ending.outcome, run.ending.answer, run.receipts[1].basis) == ("killed", None, "upper_bound")
    # The server has one slot, so this call would wait for the whole story if that were still being written.
    live.configure(params=server["params"] | {"max_tokens": 2})
    async with asyncio.timeout(60):
        assert (await live.start(TALKER, "Say hello.")).ending.outcome == "ok"


async def test_a_missing_model_is_named(live, server):
    provider = server["model"].partition(":")[0]
    live.configure(model=f"{provider}:absent", params=server["params"] | {"max_tokens": 2})
    present = (await doctor(server | {"model": f"{provider}:absent"}, check_connection))["present"]
    run = await live.start(TALKER, "Say hello.")
    assert "does not list absent" in present.detail
    if provider == "ollama":
        assert (present.status, run.ending.error["code"]) == ("failed", "model/not_found")
        assert present.hint == run.ending.error["hint"] == "Run `ollama pull absent`."
    else:
        # llama-server answers to any name, with the model that it has.
        assert (present.status, run.ending.outcome) == ("warning", "ok")


async def test_a_context_overflow_is_an_error_and_not_a_silent_cut(live, server):
    run = await live.start(TALKER, "one two three " * CONTEXT_TOKENS)
    assert (run.ending.error["code"], run.receipts[1].basis) == ("model/context_overflow", "free")
    assert ("num_ctx" if server["model"].startswith("ollama") else "--ctx-size") in run.ending.error["hint"]


async def test_the_doctor_catches_a_template_that_drops_tools(server_without_tools):
    checks = await doctor(server_without_tools | {"params": {"max_tokens": 16}})
    assert checks["calls a tool"].status == "failed"
    assert "--chat-template-file" in checks["calls a tool"].hint
