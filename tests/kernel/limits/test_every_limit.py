"""Each row of the catalog is breached for real. A row with no case here fails."""

import socket

import pytest

from runs.kernel.documents.keyring import Keyring
from runs.kernel.limits.catalog import CATALOG
from runs.kernel.probe import check_connection
from tests.kernel.programs.breaches import CASES as PROGRAM_CASES
from tests.kernel.tool_servers.breaches import CASES as TOOL_SERVER_CASES
from tests.support.model_server import Turn, answer, call, hang, look
from tests.support.rig import PRICED, agent

READS = [look(f"{name}.txt") for name in "abcdefgh"]
PRIVATE = {"events": {"policy": "private"}}


def by_an_agent(limit, value, *turns, **manifest):
    async def case(rig):
        rig.configure({"llm_cost_microusd": 10**9, "llm_total_tokens": 10**9}, **PRICED)
        (rig.workspace / "long.txt").write_text("A long line of a long file.\n" * 400)
        return await rig.start(agent(limits={limit: value}, **manifest), rig.model.script(*turns))

    return limit, case


BREACHES = PROGRAM_CASES | TOOL_SERVER_CASES | dict(
    [
        by_an_agent("run_duration_ms", 200, hang()),
        by_an_agent("llm_request_timeout_ms", 200, hang()),
        by_an_agent("llm_cost_microusd", 1000, answer()),
        by_an_agent("llm_total_tokens", 1000, answer()),
        by_an_agent("workflow_capability_calls", 3, *READS),
        by_an_agent("workflow_capability_calls_per_name", 3, *READS),
        by_an_agent("mission_capability_calls", 3, *READS),
        by_an_agent("mission_capability_calls_per_name", 3, *READS),
        by_an_agent("protocol_errors", 2, call("no_such_tool")),
        by_an_agent("capability_argument_bytes", 100, answer()),
        by_an_agent("capability_result_bytes", 2000, look("long.txt"), answer()),
        by_an_agent("provider_heap_words", 500, answer("x" * 50_000)),
        by_an_agent("normal_event_count", 8, *READS, **PRIVATE),
        by_an_agent("normal_event_bytes", 5000, *READS, **PRIVATE),
    ]
)  # fmt: skip
# These fail only a call or an evaluation in their case, and the run goes on. For a model call, the others end it.
SURVIVED = {name for name, limit in CATALOG.items() if limit.effect == "fails_call"} - {
    "capability_argument_bytes",
    "provider_heap_words",
}


async def calls_wait_their_turn(rig):
    assert (await BREACHES["live_provider_tasks"](rig)).ending.peaks["live_provider_tasks"] == 2


async def the_output_cap_is_sent(rig):
    script = rig.model.script(answer())
    await rig.start(agent(limits={"llm_request_output_tokens": 77}), script)
    assert script.heard[0].body["max_tokens"] == 77


async def a_payload_is_clipped_and_the_answer_is_not(rig):
    run = await rig.start(agent(limits={"event_payload_bytes": 9000}), rig.model.script(Turn("x" * 20_000)))
    shown = run.of("assistant_message")[0]
    assert (shown["clipped"], len(shown["text"]) < 9000, len(run.ending.answer)) == (True, True, 20_000)


async def a_silent_server_fails_the_doctor_s_check(rig):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        rig.configure(base_url=f"http://127.0.0.1:{silent.getsockname()[1]}/v1")
        report = await check_connection("main", rig.host.models["main"], Keyring(rig.host.credentials), None, 150)
    assert not report.ok and "doctor_connectivity_timeout_ms limit 150" in report.checks[0].detail


WITHOUT_AN_EVENT = {
    "live_provider_tasks": calls_wait_their_turn,
    "llm_request_output_tokens": the_output_cap_is_sent,
    "event_payload_bytes": a_payload_is_clipped_and_the_answer_is_not,
    "doctor_connectivity_timeout_ms": a_silent_server_fails_the_doctor_s_check,
}


@pytest.mark.parametrize("name", CATALOG)
async def test_the_limit_is_enforced(name, rig):
    if name in WITHOUT_AN_EVENT:
        return await WITHOUT_AN_EVENT[name](rig)
    run = await BREACHES[name](rig)
    breach = run.of("limit_exceeded")[0]
    assert breach["limit"] == name
    assert breach["message"].startswith(f"{name} limit {breach['value']} ")
    assert breach["message"].endswith(CATALOG[name].cure)
    assert run.ending.outcome == ("ok" if name in SURVIVED else "limit")
    assert run.kinds[-1] == "run_stopped"
    return None
