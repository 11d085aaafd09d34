"""A tenant's daily and monthly budgets, which all its runs share."""

from concurrent.futures import ThreadPoolExecutor

from tests.faults.support import Held, start_waiting
from tests.support.model_server import answer, hang, look
from tests.support.rig import PRICED, workflow_files
from tests.support.waiting import wait_for

FREE = PRICED | {"reservation_tariff": {"currency": "USD", "input_per_million": 0, "output_per_million": 0}}
CALL = 30 * 2 + 10 * 10  # What the test model's usual reply costs. Its reservation is about 45,000.


def set_budgets(tenant, daily=None, monthly=None):
    limits = {"daily_microusd": daily, "monthly_microusd": monthly}
    tenant.planter.admin.patch(tenant.path, json=limits).raise_for_status()


def charged_today(tenant):
    return tenant.planter.admin.get(tenant.path).json()["charged_today_microusd"]


def payloads(run, kind):
    return [event["payload"] for event in run.events() if event["kind"] == kind]


def start_in_line(tenant, bundle, script):
    run = tenant.start(bundle, script)
    wait_for(lambda: payloads(run, "waiting_for_room"))
    return run


def test_runs_at_once_cannot_overdraw_a_budget_together(tenant, model):
    tenant.planter.configure(**PRICED)
    set_budgets(tenant, daily=150_000)
    bundle, script = tenant.agent(), model.script(hang())
    with ThreadPoolExecutor(8) as pool:
        runs = list(pool.map(lambda _: tenant.start(bundle, script), range(8)))
    wait_for(lambda: sum(bool(payloads(run, "waiting_for_room")) for run in runs) == 5 and len(script.heard) == 3)
    waiting = [run for run in runs if payloads(run, "waiting_for_room")]
    for run in runs:
        if run not in waiting:
            run.kill()  # A killed call stays charged in full, so the others can never fit.
    for run in waiting:
        record = run.ended()
        assert record["error"]["message"].startswith("tenant_daily_microusd limit 150000 microUSD would be exceeded")
        assert (record["receipts"], payloads(run, "model_call")) == ([], [])
        assert [breach["value"] for breach in payloads(run, "limit_exceeded")] == [150_000]
    assert len(script.heard) == 3 and charged_today(tenant) <= 150_000


def test_calls_wait_for_room_in_the_order_in_which_they_came(tenant, model):
    tenant.planter.configure(**PRICED)
    set_budgets(tenant, daily=60_000)
    bundle, held = tenant.agent(), Held(answer())
    small = tenant.agent(limits={"llm_request_output_tokens": 100})  # It would fit at once, but for those ahead.
    start_waiting(tenant, held, bundle=bundle)
    scripts = [model.script(answer()) for _ in range(4)]
    first, killed, third = (start_in_line(tenant, bundle, script) for script in scripts[:3])
    last = start_in_line(tenant, small, scripts[3])
    [wait] = payloads(first, "waiting_for_room")
    assert killed.kill()
    held.go.set()
    assert [run.ended()["outcome"] for run in (first, killed, third, last)] == ["ok", "killed", "ok", "ok"]
    assert scripts[0].heard[0].at < min(scripts[2].heard[0].at, scripts[3].heard[0].at) and not scripts[1].heard
    needed = first.now()["receipts"][0]["reserved_microusd"]
    assert wait == {"limit": "tenant_daily_microusd", "needed": needed, "unit": "microusd"}
    assert charged_today(tenant) == 4 * CALL


def test_raising_or_removing_a_budget_frees_the_calls_that_wait(tenant, model):
    tenant.planter.configure(**PRICED)
    bundle = tenant.agent()
    holder, _ = start_waiting(tenant, bundle=bundle)
    for raised in 100_000, None:
        set_budgets(tenant, daily=60_000)
        run = start_in_line(tenant, bundle, model.script(answer()))
        set_budgets(tenant, daily=raised)
        assert run.ended()["outcome"] == "ok"
    holder.kill()


def test_a_budget_holds_from_the_next_call_of_a_live_run(tenant, model):
    tenant.planter.configure(**PRICED)
    held = Held(look())
    run, script = start_waiting(tenant, held)
    set_budgets(tenant, daily=0)
    held.go.set()
    assert (run.ended()["error"]["limit"], len(script.heard)) == ("tenant_daily_microusd", 1)
    assert charged_today(tenant) == CALL


def test_a_spent_budget_lets_the_calls_in_flight_finish(tenant, model):
    tenant.planter.configure(**PRICED)
    set_budgets(tenant, daily=100_000)
    slow, quick = Held(answer()), Held(answer())
    scripts = model.script(slow), model.script(quick)
    source = "async def twice(cue):\n    await llm(cue)\n    await llm(cue)\n"
    source += "async def run(input):\n    await pmap(twice, input['cues'])\n"
    run = tenant.start(tenant.install(workflow_files(source)), None, input={"cues": [each.cue for each in scripts]})
    wait_for(lambda: all(each.heard for each in scripts))
    set_budgets(tenant, daily=1000)
    quick.go.set()
    wait_for(lambda: payloads(run, "model_result"))
    slow.go.set()
    record = run.ended()
    assert (record["outcome"], [each["basis"] for each in record["receipts"]]) == ("limit", ["measured"] * 2)
    assert charged_today(tenant) == 2 * CALL


def test_a_free_model_runs_on_a_budget_that_is_overspent(tenant, model):
    tenant.planter.configure(**PRICED)
    bundle = tenant.agent()
    tenant.start(bundle, model.script(answer())).ended()
    set_budgets(tenant, daily=0)
    tenant.planter.configure(**FREE)
    assert tenant.start(bundle, model.script(answer())).ended()["outcome"] == "ok"


def test_what_a_call_does_not_use_is_free_for_the_next(tenant, model):
    tenant.planter.configure(**PRICED)
    set_budgets(tenant, monthly=50_000)
    bundle = tenant.agent()
    assert {tenant.start(bundle, model.script(answer())).ended()["outcome"] for _ in range(4)} == {"ok"}


def test_a_budget_set_late_counts_what_was_spent_before(tenant, model):
    tenant.planter.configure(**PRICED)
    bundle = tenant.agent()
    tenant.start(bundle, model.script(answer(usage=(100, 3000)))).ended()
    set_budgets(tenant, daily=60_000, monthly=10**9)
    assert "with 29800 remaining" in tenant.start(bundle, model.script(answer())).ended()["error"]["message"]
    assert tenant.start(bundle, model="drill:behave").ended()["outcome"] == "ok"


def test_a_model_with_no_price_cannot_slip_past_a_budget(tenant, model):
    set_budgets(tenant, daily=10**9)
    script = model.script(answer())
    assert (tenant.start(tenant.agent(), script).ended()["error"]["code"], script.heard) == ("host/model_unpriced", [])
