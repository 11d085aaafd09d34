import json

import pytest

from runs.kernel.providers.prices import suggested_tariff
from tests.support.model_server import failure
from tests.support.rig import KEY, PRICED, agent_files
from tests.support.sound_model import sound

STRAY = "gsk_" + "Qm7xT2" * 8


def stored(planter):
    return planter.admin.get("/host").json()


def add(planter, name, *options):
    return planter.command("models", "add", name, "--base-url", planter.model.url, *options, env={"OPENAI_API_KEY": ""})


def test_the_first_model_is_priced_and_stays_the_default(planter, model):
    planter.admin.put("/host", json={"install": {}}).raise_for_status()
    script = model.script(sound)
    assert "planter models add" in planter.command("models").stdout
    added = add(planter, "openai:gpt-6-luna").stdout
    assert "OPENAI_API_KEY is not set" in added and "cost ceiling of $2.00" in added
    unpriced = "openai-compat:org/Tiny:8b", "--key-file", "key.txt"
    assert "--cost-ceiling none" in add(planter, *unpriced).stderr
    assert stored(planter)["limits"] == {"llm_cost_microusd": 2_000_000}
    assert "can have none while Tiny-8b has no prices" in add(planter, *unpriced, "--cost-ceiling", "none").stdout
    host = stored(planter)
    first, second = host["install"]["gpt-6-luna"], host["install"]["Tiny-8b"]
    assert (first["default"], first["reservation_tariff"]) == (True, suggested_tariff("openai:gpt-6-luna"))
    assert first["usage_guarantees"] == {"tokens": True, "cost_currency": "USD"}
    assert host["credentials"][second["credential"]] == {"file": str(planter.folder / "key.txt")}
    assert "gpt-6-luna (default)" in planter.command("models").stdout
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
    [
        (["opnai:m"], "did you mean openai"),
        (["openai:m", "--key-env", STRAY], "--key-env: must be the name"),
        (["openai:m", "--header", f"X-Gateway: {STRAY}"], "for --header-env"),
        (["openai:m", STRAY], "unrecognized arguments: [hidden]"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(planter, words, cause):
    before, done = stored(planter), add(planter, *words)
    assert done.returncode and cause in done.stderr and STRAY not in done.stderr
    assert stored(planter) == before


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


def test_a_key_from_standard_input_and_extra_headers_reach_the_model(planter, model):
    script = model.script(sound)
    options = ["--header", "X-Team: blue", "--header-env", "X-Gateway:GATEWAY_KEY", "--context-tokens", "32k"]
    words = ["models", "add", "openai-compat:own", "--base-url", model.url, "--key-stdin", *options]
    assert "stored, encrypted" in planter.command(*words, input=f"\ufeff{STRAY}\r\n").stdout
    assert stored(planter)["install"]["own"]["context_tokens"] == 32_000
    planter.command("models", "doctor", "own", env={"GATEWAY_KEY": "for-the-gateway"})
    sent = [script.heard[0].headers[name] for name in ("authorization", "x-team", "x-gateway")]
    assert sent == [f"Bearer {STRAY}", "blue", "for-the-gateway"]


def test_the_ceiling_is_changed_in_dollars_once_every_model_has_prices(planter):
    assert "while main has no prices" in planter.command("models", "ceiling", "5").stderr
    planter.configure(**PRICED)
    assert "cost ceiling of $0.25" in planter.command("models", "ceiling", "0.25").stdout
    assert stored(planter)["limits"] == {"llm_cost_microusd": 250_000}


def test_an_import_is_stored_as_written_and_says_what_it_lacks(planter, model):
    tools = {"source": "mcp", "transport": {"type": "stdio", "command": "no-such-program"}, "tools": {}}
    document = {"install": {"main": {"source": "llm", "model": "openai:m"} | PRICED, "docs": tools}, "limits": {}}
    (planter.folder / "host.json").write_text(json.dumps(document))
    said = planter.command("host", "import", "host.json").stdout
    assert "Runs have no cost ceiling" in said and "Warning: The tool server docs cannot start" in said
    assert stored(planter) == document
