import json

import pytest

from runs.kernel.providers.prices import suggested_tariff
from tests.support.model_server import failure
from tests.support.rig import KEY, PRICED, agent_files
from tests.support.sound_model import sound


def stored(planter):
    return planter.admin.get("/host").json()


def add(planter, name, *options):
    return planter.command("models", "add", name, "--base-url", planter.model.url, *options, env={"OPENAI_API_KEY": ""})


def test_the_first_model_is_priced_and_stays_the_default(planter, model):
    planter.admin.put("/host", json={"install": {}}).raise_for_status()
    script = model.script(sound)
    assert "planter models add" in planter.command("models").stdout
    assert "OPENAI_API_KEY is not set" in add(planter, "openai:gpt-5-mini").stdout
    assert "unpriced" in add(planter, "openai-compat:org/Tiny:8b", "--key-file", "key.txt").stdout
    host = stored(planter)
    first, second = host["install"]["gpt-5-mini"], host["install"]["Tiny-8b"]
    assert (first["default"], first["reservation_tariff"]) == (True, suggested_tariff("openai:gpt-5-mini"))
    assert first["usage_guarantees"] == {"tokens": True, "cost_currency": "USD"}
    assert host["credentials"][second["credential"]] == {"file": str(planter.folder / "key.txt")}
    assert "gpt-5-mini (default)" in planter.command("models").stdout
    assert script.heard == []


def test_an_alias_is_replaced_only_when_asked_and_keeps_its_audience(planter):
    planter.configure(tenants=["acme"])
    refused = add(planter, "vllm:other", "--alias", "main")
    assert (refused.returncode, "--replace" in refused.stderr) == (1, True)
    add(planter, "vllm:other", "--alias", "main", "--replace")
    host = stored(planter)
    assert (host["install"]["main"]["model"], host["install"]["main"]["tenants"]) == ("vllm:other", ["acme"])
    assert host["credentials"] == {}


def test_a_cost_ceiling_asks_for_prices(planter):
    planter.configure({"llm_cost_microusd": 50_000}, **PRICED)
    assert "--input-price and --output-price" in add(planter, "openai-compat:m").stderr
    add(planter, "openai-compat:m", "--input-price", "1.5", "--output-price", "3", "--default")
    models = stored(planter)["install"]
    assert models["m"]["reservation_tariff"]["input_per_million"] == 1.5
    assert (models["m"]["default"], models["main"]["default"]) == (True, False)


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["opnai:m"], "did you mean openai"), (["openai:m", "--key-env", KEY], "--key-env: must be the name")],
)
def test_bad_input_names_its_cause_and_changes_nothing(planter, words, cause):
    before, done = stored(planter), add(planter, *words)
    assert (done.returncode, cause in done.stderr, KEY in done.stderr, stored(planter)) == (1, True, False, before)


def test_a_model_that_a_bundle_names_is_removed_only_by_force(planter, model):
    other = {"source": "llm", "model": "vllm:m", "base_url": model.url}
    planter.configure(install={"named-by-a-bundle": other, "third": other}, default=False)
    bundle = {"name": "names-a-model", "files": agent_files({"model": "named-by-a-bundle"})}
    planter.admin.post("/bundles", json=bundle).raise_for_status()
    assert "names-a-model" in planter.command("models", "remove", "named-by-a-bundle").stderr
    assert "No model is the default" in planter.command("models", "remove", "named-by-a-bundle", "--force").stdout
    planter.command("models", "default", "third")
    assert {alias: each["default"] for alias, each in stored(planter)["install"].items()} == {
        "main": False,
        "third": True,
    }


def test_the_doctor_probes_the_default_model(planter, model):
    model.script(sound)
    done = planter.command("models", "doctor", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["alias"], {check["status"] for check in report["checks"]}) == (0, "main", {"ok"})


def test_a_failed_probe_names_the_fix_and_cannot_control_the_terminal(planter, model):
    model.script(failure(401, {"error": {"message": f"Bad key {KEY} \x1b[2J\x9b0m\nok  forged"}}))
    done = planter.command("models", "doctor", "main")
    assert (done.returncode, "Enter a valid key" in done.stdout) == (1, True)
    assert not any(text in done.stdout for text in (KEY, "\x1b", "\x9b", "\nok  forged"))
