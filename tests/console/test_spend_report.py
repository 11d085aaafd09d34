import csv
import io
from datetime import date

import pytest
from django.contrib.auth.models import User

from runs.models import Spend
from tests.operations.helpers import ended_run, hanging_run, metrics_of
from tests.support.pages import text_of
from tests.support.rig import PRICED


def test_the_report_agrees_with_the_receipts_the_tenant_and_the_metrics(planter):
    planter.configure(**PRICED)
    tenant = planter.tenant()
    measured, (killed, _), (live, _) = ended_run(tenant), hanging_run(tenant), hanging_run(tenant)
    killed.kill()
    bound = sum(receipt["charged_microusd"] for receipt in killed.ended()["receipts"])

    report = planter.admin.get("/spend", params={"tenant": tenant.id}).json()
    sheet = planter.admin.get("/spend", params={"tenant": tenant.id}, headers={"accept": "text/csv"})

    total = report["total"]
    assert (total["measured_microusd"], total["upper_bound_microusd"]) == (320, bound) and bound > 0
    assert total["charged_microusd"] == tenant.api.get(tenant.path).json()["charged_this_month_microusd"] > 320 + bound
    assert {row["bundle"] for row in report["spend"]} == {run.now()["bundle"] for run in (measured, killed, live)}
    assert (
        sum(int(row["charged_microusd"]) for row in csv.DictReader(io.StringIO(sheet.text)))
        == total["charged_microusd"]
    )
    assert metrics_of(planter)[f"planter_charged_usd_total {tenant.id}"] == (320 + bound) / 1e6
    assert tenant.api.get("/spend").status_code == 403
    live.kill()


def test_a_faulty_query_is_refused_by_name(planter):
    for query, words in {
        "form=2027-01-01": "did you mean",
        "from=yesterday": "from: must be a day",
        "to=2027-02-30": "to: must be a day",
        "from=2027-02-02&to=2027-02-01": "from: must not be later",
        "format=xlsx": "format: must be json or csv",
        "tenant=%00": "tenant:",
    }.items():
        response = planter.admin.get(f"/spend?{query}")
        assert (response.status_code, words in response.json()["error"]["message"]) == (422, True), response.text


@pytest.fixture
def history(client, configure):
    """An administrator's client, and some of March 2026."""
    configure(**PRICED)
    for payer, day, bundle, model, measured, upper_bound in [
        ("acme", 1, "reviewer", "main", 7_090_000, 890_000),
        ("acme", 31, "=HYPERLINK(1)", "main", 1_000_000, 0),
        ("", 2, "reviewer", "local", 0, 0),
    ]:
        money = {"measured_microusd": measured, "upper_bound_microusd": upper_bound, "held_microusd": 0}
        about = {"payer": payer, "day": date(2026, 3, day), "bundle": bundle, "model": model}
        Spend.objects.create(settled_tokens=500, held_tokens=0, **about, **money)
    client.force_login(User.objects.create_superuser("bo"))
    return client


def test_the_page_sums_the_days_asked_for_and_shows_no_unpriced_model_as_free(history):
    def page(query):
        return text_of(history.get(f"/spend/?{query}"))

    assert "Charged $8.98" in page("from=2026-03-01&to=2026-03-31")
    assert "acme 500 $7.09 $0.89 $7.98" in page("to=2026-03-30")
    assert "Charged $1 " in page("from=2026-03-31&to=2026-03-31&by=bundle").replace("$1.00", "$1")
    assert "Charged $8.98" in page("from=0001-01-01&to=9999-12-31")
    unpriced = page("to=2026-03-31&tenant=(operator)")
    assert "500 tokens on a model with no price" in unpriced and "$0" not in unpriced
    assert "Nothing was charged" in page("to=2026-02-28")
    assert "must be a day" in page("from=soon")


def test_the_csv_holds_no_formula(history):
    rows = list(csv.DictReader(io.StringIO(history.get("/spend/?to=2026-03-31&format=csv").text)))
    assert [(row["tenant"], row["bundle"], row["charged_usd"]) for row in rows] == [
        ("acme", "reviewer", "7.980000"),
        ("(operator)", "reviewer", ""),
        ("acme", "'=HYPERLINK(1)", "1.000000"),
    ]


def test_the_page_is_for_administrators(client, db):
    client.force_login(User.objects.create_user("member"))
    assert [client.get(path).status_code for path in ("/spend/", "/spend/?format=csv", "/notices/")] == [403] * 3
