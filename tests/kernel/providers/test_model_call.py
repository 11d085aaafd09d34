"""Retries, the deadline and charges, through a whole run."""

import itertools

import pytest

from runs.kernel.gate import retries
from tests.kernel.providers.wire import PROTOCOLS
from tests.support.model_server import Raw, failure
from tests.support.rig import KEY, PRICED, agent
from tests.support.waiting import eventually


@pytest.fixture
def wire(protocol):
    return PROTOCOLS[protocol]


@pytest.fixture
def talk(rig, model, wire):
    async def talk(*turns, limits=None, **settings):
        rig.configure(model=f"{wire.provider}:test", **PRICED | getattr(wire, "settings", {}) | settings)
        script = model.script(*turns)
        return await rig.start(agent({"tools": []}, limits=limits or {}), script), script

    return talk


def bases(run):
    return [receipt.basis for receipt in run.receipts.values()]


async def test_keep_alives_for_ever_are_cut_off_at_the_deadline(talk, wire):
    run, script = await talk(Raw(itertools.repeat(wire.keep_alive), gap=0.005), limits={"llm_request_timeout_ms": 500})
    assert (run.ending.error["limit"], bases(run)) == ("llm_request_timeout_ms", ["upper_bound"])
    assert await eventually(lambda: script.heard[0].hung_up_at)


async def test_an_endless_line_meets_the_memory_limit(talk):
    run, _ = await talk(Raw(itertools.repeat("x" * 10_000)), limits={"provider_heap_words": 10_000})
    assert run.ending.error["limit"] == "provider_heap_words"


async def test_a_passing_fault_is_retried_and_each_attempt_is_charged_by_its_own_rule(talk, wire):
    run, _ = await talk(failure(429, {}, retry_after="0"), failure(500, {}, retry_after="0"), Raw(wire.lines(["Hi"])))
    assert (run.ending.answer, bases(run)) == ("Hi", ["free", "upper_bound", "measured"])


async def test_there_are_two_retries_at_most(talk):
    run, script = await talk(failure(503, {}, retry_after="0"))
    assert (run.ending.error["code"], len(script.heard)) == ("model/overloaded", 3)
    assert [error["will_retry"] for error in run.of("model_error")] == [True, True, False]


@pytest.mark.parametrize("seconds", ["60", "3600"])
async def test_a_wait_longer_than_the_time_left_is_not_begun(talk, seconds):
    run, script = await talk(failure(429, {}, retry_after=seconds))
    assert (run.ending.error["code"], len(script.heard)) == ("model/rate_limited", 1)


async def test_an_overload_is_waited_out_for_nothing(talk, wire, monkeypatch):
    monkeypatch.setattr(retries, "FIRST_WAIT_SECONDS", 0.001)
    overload = failure(529, {"error": {"type": "overloaded_error", "message": "Overloaded"}})
    run, _ = await talk(*itertools.repeat(overload, 5), Raw(wire.lines(["Hi"])))
    assert (run.ending.answer, bases(run)) == ("Hi", ["free", "free", "free", "free", "free", "measured"])


async def test_a_wait_that_the_run_s_clock_would_cut_short_reports_the_rate_limit(talk):
    run, script = await talk(failure(429, {}, retry_after="20"), limits={"run_duration_ms": 15_000})
    assert (run.ending.error["code"], len(script.heard)) == ("model/rate_limited", 1)


async def test_a_stream_far_past_its_cap_is_cut_and_charged_its_reservation(talk, wire):
    endless = itertools.chain.from_iterable(itertools.repeat(wire.unfinished("word " * 50)))
    run, script = await talk(Raw(endless), params={"max_tokens": 20})
    assert (run.ending.error["code"], run.ending.answer, bases(run)) == ("model/overran", None, ["upper_bound"])
    assert await eventually(lambda: script.heard[0].hung_up_at)


async def test_an_overrun_that_was_counted_is_charged_above_its_reservation(talk, wire):
    run, _ = await talk(Raw(["".join(wire.lines(["word " * 2000], usage=(30, 9000)))]), params={"max_tokens": 20})
    assert (run.ending.error["code"], run.receipts[1].charged_tokens) == ("model/overran", 9030)


async def test_an_empty_reply_is_charged_what_it_reported(talk, wire):
    run, _ = await talk(Raw(wire.lines()))
    assert (run.ending.error["code"], run.ending.usage["llm_spend"]["microusd"]) == ("model/empty_reply", 160)


async def test_a_key_in_the_reply_is_in_no_draft(talk, wire):
    run, _ = await talk(Raw(wire.lines(["It is ", KEY[:5], KEY[5:9], KEY[9:], ", sk-"]), gap=0.002))
    assert run.ending.answer == "It is [redacted], sk-"
    assert "".join(draft.text for draft in run.drafts) == run.ending.answer
