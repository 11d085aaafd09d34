import asyncio
import json
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runs.kernel.documents.host import Tariff
from runs.kernel.errors import Stop
from runs.kernel.gate.model_call import ModelCall
from runs.kernel.gate.reservation import reserve, rooms, settle
from runs.kernel.messages import Message, Usage
from runs.kernel.record.ledger import COST, TOKENS, Ledger, Room, free, measured, usage_of
from runs.kernel.record.prices import prices_of
from runs.kernel.terms.terms import AgentSpec
from tests.support.model_server import Raw, answer, failure, hang, look
from tests.support.rig import PRICED, agent
from tests.support.waiting import eventually


def tariff(**prices):
    return prices_of(Tariff(currency="USD", **prices))


def cost(run):
    return run.ending.usage["llm_budget"]["cost"]


def test_a_charge_is_exact_and_rounded_up_once():
    assert (
        tariff(input_per_million=0.1, output_per_million=0.2).charge(Usage(30, 0)) == 3
    )  # As floats, 3.0000000000000004.
    assert tariff(input_per_million=0.25, output_per_million=0.25).charge(Usage(1, 1)) == 1


def test_cached_input_has_its_own_prices():
    prices = tariff(input_per_million=4, output_per_million=20, cached_input_per_million=1, cache_write_per_million=5)
    assert prices.charge(Usage(100, 10, cache_read=60, cache_write=30)) == 10 * 4 + 60 * 1 + 30 * 5 + 10 * 20


@given(st.lists(st.floats(0, 500), min_size=4, max_size=4), st.lists(st.integers(0, 10**6), min_size=4, max_size=4))
def test_no_mix_of_cached_and_fresh_input_costs_more_than_the_bound(listed, counts):
    names = "input_per_million", "output_per_million", "cached_input_per_million", "cache_write_per_million"
    prices, (fresh, read, written, output) = tariff(**dict(zip(names, listed, strict=True))), counts
    prompt = fresh + read + written
    assert prices.charge(Usage(prompt, output, read, written)) <= prices.bound(prompt, output)


@pytest.mark.parametrize("limit, unit", [(COST, "microUSD"), (TOKENS, "tokens")])
async def test_a_refusal_gives_the_exact_need(rig, model, limit, unit):
    script = model.script(answer())
    rig.configure({limit: 50}, **PRICED)
    message = (await rig.start(agent(), script)).ending.error["message"]
    form = (
        rf"{limit} limit 50 {unit} would be exceeded: the next call requires a (\d+) {unit} reservation with 50 "
        rf"remaining; raise limits\.{limit} in the manifest, and the installed host ceiling if it is lower"
    )
    needed = int(re.fullmatch(form, message)[1])
    for ceiling, outcome in (needed - 1, "limit"), (needed, "ok"):
        rig.configure({limit: ceiling}, **PRICED)
        assert (await rig.start(agent(), script)).ending.outcome == outcome
    assert len(script.heard) == 1


async def test_a_reservation_is_committed_before_the_request_leaves(rig, model):
    rig.configure({COST: 10**6}, **PRICED)
    at_arrival = []

    def note_the_record(_body):
        at_arrival.append((run.receipts[1].basis, run.kinds[run.committed - 1]))
        return answer()

    run = rig.start(agent(), model.script(note_the_record))
    await run
    assert at_arrival == [("held", "model_call")]


async def test_reported_usage_tightens_later_reservations(rig, model):
    rig.configure({COST: 10**6}, **PRICED)
    run = await rig.start(agent(prompt="Words. " * 4000), model.script(look(usage=(5000, 10)), answer()))
    first, second = (each["reserved"]["tokens"] - each["max_tokens"] for each in run.of("model_call"))
    assert first > 28_000
    assert 5400 < second < 7000


@pytest.mark.parametrize(
    "turn, basis",
    [
        (failure(401, {"error": {"message": "Bad key"}}), "free"),
        (failure(408, {"error": {"message": "Too slow"}}, retry_after="0"), "upper_bound"),
        (failure(500, {"error": {"message": "Oops"}}, retry_after="0"), "upper_bound"),
        (answer(usage=None), "upper_bound"),
        (answer(usage=(-5, 10)), "upper_bound"),
        (answer(""), "measured"),
    ],
    ids=["a refused key", "a 408", "a 500", "no usage", "negative usage", "an empty reply with usage"],
)
async def test_each_attempt_is_charged_by_what_is_known_of_it(rig, model, turn, basis):
    rig.configure({COST: 10**6}, **PRICED)
    run = await rig.start(agent(), model.script(turn))
    for receipt in run.receipts.values():
        expected = {"free": 0, "upper_bound": receipt.reserved_microusd, "measured": 30 * 2 + 10 * 10}[basis]
        assert (receipt.basis, receipt.charged_microusd) == (basis, expected)
    assert cost(run)["state"] == ("incomplete" if basis == "upper_bound" else "complete")
    assert cost(run)["charged"] == sum(receipt.charged_microusd for receipt in run.receipts.values())


async def test_usage_above_the_reservation_is_charged_and_nothing_remains(rig, model):
    rig.configure({COST: 100_000}, **PRICED)
    script = model.script(look(usage=(10, 15_000)), answer())
    run = await rig.start(agent(), script)
    assert cost(run) == {"limit": 100_000, "charged": 150_020, "remaining": 0, "state": "complete"}
    assert "with 0 remaining" in run.ending.error["message"] and len(script.heard) == 1


async def test_a_model_with_no_price_is_unpriced_and_not_free(rig, model):
    ending = (await rig.start(agent(), model.script(answer()))).ending
    assert (ending.usage["llm_spend"], ending.charged_microusd) == ({"state": "unpriced", "microusd": None}, None)


def test_a_receipt_keeps_what_caching_saved_or_cost():
    prices = tariff(input_per_million=4, output_per_million=20, cached_input_per_million=1, cache_write_per_million=5)
    held = Ledger().ask("a", "main", prices, 100, 10)
    wrote = measured(held, prices, Usage(100, 10, cache_write=90))
    read = measured(held, prices, Usage(100, 10, cache_read=90))
    assert [each.payload()["saved_microusd"] for each in (wrote, read)] == [-90, 270]
    usage = usage_of([wrote, read], {COST: None, TOKENS: None}, {})
    assert (usage["cache_read_tokens"], usage["cache_write_tokens"], usage["saved_microusd"]) == (90, 90, 180)
    on_a_cheaper_route = measured(held, prices, Usage(100, 10, cache_read=90, microusd=7))
    assert (on_a_cheaper_route.charged_microusd, on_a_cheaper_route.saved_microusd) == (7, 270)


PER_TOKEN = tariff(input_per_million=1, output_per_million=1)


async def ask_for(gate, microusd):
    """A task that reserves so much, once it has got as far as it can."""
    task = asyncio.create_task(reserve(gate, "main", PER_TOKEN, microusd, 0))
    await until_all_wait()
    return task


async def until_all_wait():
    for _ in range(10):
        await asyncio.sleep(0)


async def charge(gate, task, microusd):
    settle(gate, measured(task.result(), PER_TOKEN, Usage(microusd, 0)))
    await until_all_wait()


async def test_calls_wait_for_room_first_come_first_served(rig):
    async def program(gate, branch):
        first, given_up, large, small = [await ask_for(gate, amount) for amount in (60, 70, 95, 10)]
        given_up.cancel()
        await until_all_wait()
        assert not small.done() and rooms(gate) == [Room(COST, "microusd", 100)]
        await charge(gate, first, 1)
        assert large.done() and not small.done() and rooms(gate) == [Room(COST, "microusd", 99)]
        await charge(gate, large, 1)
        await charge(gate, small, 1)

    rig.configure({COST: 100}, **PRICED)
    run = await rig.start(agent(), program=program)
    assert (run.ending.outcome, cost(run)["charged"], run.ending.usage["model_calls"]) == ("ok", 3, 3)
    assert run.of("waiting_for_room") == [{"limit": COST, "needed": n, "unit": "microusd"} for n in (70, 95, 10)]


async def test_a_call_that_waits_under_its_agent_s_limit_delays_no_other_agent(rig):
    async def program(gate, branch):
        own = gate.for_agent("a", AgentSpec(agent(limits={COST: 50}), "", "main"))
        first, second, other = await ask_for(own, 40), await ask_for(own, 40), await ask_for(gate, 40)
        assert other.done() and not second.done()
        await charge(own, first, 20)
        stop = second.exception()
        assert (stop.limit, stop.needed, stop.remaining, stop.unit) == (COST, 40, 30, "microusd")
        await charge(gate, other, 1)

    rig.configure({COST: 100}, **PRICED)
    assert (await rig.start(agent(), program=program)).ending.outcome == "ok"


async def test_calls_in_flight_settle_before_a_money_limit_ends_the_run_and_no_new_one_starts(rig):
    async def program(gate, branch):
        flying, too_large, late = [await ask_for(gate, amount) for amount in (60, 101, 1)]
        settle(gate, measured(flying.result(), PER_TOKEN, Usage(7, 0)))
        await asyncio.gather(too_large, late, return_exceptions=True)

    rig.configure({COST: 100}, **PRICED)
    run = await rig.start(agent(), program=program)
    assert "requires a 101 microUSD reservation with 93 remaining" in run.ending.error["message"]
    assert [receipt.basis for receipt in run.receipts.values()] == ["measured"]


async def test_a_free_model_needs_no_room_under_an_overspent_ceiling(rig):
    async def program(gate, branch):
        await charge(gate, await ask_for(gate, 60), 500)
        settle(gate, free(await reserve(gate, "local", tariff(input_per_million=0, output_per_million=0), 60, 60)))

    rig.configure({COST: 100}, **PRICED)
    assert (await rig.start(agent(), program=program)).ending.outcome == "ok"


@pytest.mark.parametrize("seed", range(40))
async def test_no_interleaving_of_calls_failures_and_kills_overspends_or_leaks(rig, model, seed):
    chance, ceiling, billed = random.Random(seed), random.Random(seed).randint(3000, 40_000), []
    rig.configure({COST: ceiling, "llm_request_output_tokens": 200, "llm_request_timeout_ms": 2000}, **PRICED)

    def within_its_caps(body):
        usage = chance.randint(1, len(json.dumps(body["messages"]))), chance.randint(1, body["max_tokens"])
        kind = chance.choice(["fine"] * 4 + ["silent", "cut off", "broken", "refused", "hung"])
        billed.append(0 if kind == "refused" else usage[0] * 2 + usage[1] * 10)
        return {
            "fine": answer(usage=usage, delay=chance.random() / 100),
            "silent": answer(usage=None),
            "cut off": Raw(['data: {"choices": [{"delta": {"content": "Hal"}}]}\n\n']),
            "broken": failure(500, {"error": {"message": "Oops"}}, retry_after="0"),
            "refused": failure(429, {"error": {"message": "Slow down"}}, retry_after="0"),
            "hung": hang(),
        }[kind]

    script, high_water, meters = model.script(within_its_caps), [0], []

    async def caller(gate, branch):
        for _ in range(3):
            try:
                async with asyncio.timeout(chance.choice([0.002, 0.05, 0.1])):
                    prompt = script.cue + "x" * chance.randint(0, 900)
                    await ModelCall(gate, branch.child("llm", prompt), None, [Message("user", prompt)]).send()
            except Stop, TimeoutError:
                gate.ensure_running()

    async def many_callers(gate, branch):
        meters.append(gate.meters)
        callers = [asyncio.create_task(caller(gate, branch)) for _ in range(chance.randint(2, 10))]
        await asyncio.gather(*callers, return_exceptions=True)

    run = rig.start(agent(), program=many_callers)
    store = run.receipt

    def store_and_sum(receipt):
        store(receipt)
        high_water.append(sum(each.charged_microusd for each in run.receipts.values()))

    run.receipt = store_and_sum
    if chance.random() < 0.5:
        await eventually(lambda: run.receipts or run.task.done())
        await asyncio.sleep(chance.random() / 30)
        run.run.stop(Stop.requested("chance"))
    await run
    assert sum(billed) <= cost(run)["charged"] <= max(high_water) <= ceiling
    assert "held" not in {receipt.basis for receipt in run.receipts.values()}
    assert meters[0].used(COST) == cost(run)["charged"]
