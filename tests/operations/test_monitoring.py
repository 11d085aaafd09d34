import json
import logging

import httpx
import pytest

from console.server.logs import PlainFormatter
from tests.operations.helpers import ended_run, hanging_run, metrics_of
from tests.support.model_server import answer, failure, look
from tests.support.planter import ADMIN_TOKEN
from tests.support.rig import KEY, PRICED


def test_metrics_are_for_the_admin_token(planter, tenant):
    assert planter.client("wrong").get("/metrics").status_code == 401
    assert tenant.api.get("/metrics").status_code == 403
    assert planter.admin.get("/metrics").headers["content-type"].startswith("text/plain; version=0.0.4")


def test_metrics_count_outcomes_trips_spend_and_live_runs(start_planter):
    planter = start_planter(PLNT_MAX_LIVE_RUNS="1")
    planter.configure(**PRICED)
    tenant = planter.tenant()
    runs = [
        ended_run(tenant),
        ended_run(tenant, look()),
        ended_run(tenant, answer(), runtime={"require_tool": "read_file"}),
        ended_run(tenant, look(), look("b.txt"), limits={"mission_capability_calls": 1}),
    ]
    hanging_run(tenant)
    tenant.start(tenant.agent())
    calls = sum(run.now()["usage"]["model_calls"] for run in runs)

    figures = metrics_of(planter)

    assert {name: value for name, value in figures.items() if value and name.startswith("planter_")} == {
        **{f"planter_runs_total {outcome}": 1 for outcome in ("ok", "killed", "error", "limit")},
        "planter_guardrail_trips_total loop": 1,
        "planter_guardrail_trips_total required_tool": 1,
        "planter_limit_breaches_total mission_capability_calls": 1,
        "planter_withheld_answers_total": 2,
        f"planter_tokens_total {tenant.id}": 40 * calls,
        f"planter_charged_usd_total {tenant.id}": 160 * calls / 1e6,
        "planter_running_runs": 1,
        "planter_queued_runs": 1,
        "planter_runners": 1 + len(planter.workers),
    }
    assert figures["process_resident_memory_bytes"] > 0


def test_json_logs_parse_name_each_ending_and_hold_no_secret(start_planter):
    planter = start_planter(PLNT_JSON_LOGS="1")
    planter.configure()
    tenant, link = planter.tenant(), planter.sign_in_link()
    httpx.get(link, trust_env=False)
    good, bad = ended_run(tenant), ended_run(tenant, failure(401, {"error": {"message": f"{KEY} is wrong"}}))
    cut_short, _ = hanging_run(tenant)
    planter.stop()

    log = planter.log.read_text()
    lines = [json.loads(line) for line in log.splitlines()]
    assert all(line.keys() >= {"time", "level", "logger", "message"} for line in lines)
    endings = {line["run_id"]: line["outcome"] for line in lines if line["message"] == "Run ended"}
    assert endings == {good.id: "ok", bad.id: "error", cut_short.id: "lost"}
    secrets = KEY, ADMIN_TOKEN, tenant.key, link.split("/")[-2], (planter.home / "secret_key").read_text()
    assert [secret for secret in secrets if secret in log] == []


@pytest.mark.parametrize(
    "quoted", ["/sign-in/1/hush-hush/", "plnt_hush-hush", "Bearer hush-hush", "redis://:hush-hush@cache/0"]
)
def test_a_secret_that_an_error_quotes_is_redacted(quoted):
    error = ValueError(quoted)
    record = logging.makeLogRecord({"msg": "At %s", "args": (quoted,), "exc_info": (ValueError, error, None)})
    line = PlainFormatter().format(record)
    assert "hush" not in line and line.count("[redacted]") == 2
