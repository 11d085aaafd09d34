"""A tenant's daily and monthly budgets, which all its runs share."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.model_server import answer, hang
from tests.support.rig import PRICED
from tests.support.waiting import wait_for


def set_budgets(tenant, daily=None, monthly=None):
    tenant.planter.python(
        "from runs.config import tenants; from runs.models import Tenant\n"
        f"tenants.set_budgets(Tenant.objects.get(id='{tenant.id}'), {daily}, {monthly}, 'test')"
    )


def test_runs_at_once_cannot_overdraw_a_budget_together(tenant, model):
    tenant.planter.configure(**PRICED)
    set_budgets(tenant, daily=150_000)  # Room for three reservations of about 45,000.
    bundle, script = tenant.agent(), model.script(hang())
    with ThreadPoolExecutor(8) as pool:
        runs = list(pool.map(lambda _: tenant.start(bundle, script), range(8)))
    wait_for(lambda: sum(run.now()["status"] == "stopped" for run in runs) == 5 and len(script.heard) == 3)
    killed = [run.kill() for run in runs]
    refused = runs[killed.index(False)]
    assert refused.now()["error"]["message"].startswith("tenant_daily_microusd limit 150000 microUSD would be exceeded")
    assert [event["payload"]["value"] for event in refused.events() if event["kind"] == "limit_exceeded"] == [150_000]
    assert tenant.start(bundle, script).ended()["outcome"] == "limit"  # The killed calls stay charged.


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
