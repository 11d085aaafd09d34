import math
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from genai_prices import Usage as ListUsage
from genai_prices import calc_price

from runs.kernel.documents.host import Model
from runs.kernel.messages import Usage
from runs.kernel.providers.advice import suggested_names, warnings_about
from runs.kernel.providers.prices import suggested_tariff
from runs.kernel.record import prices as record_prices
from runs.kernel.record.prices import prices_for
from tests.kernel.providers.wire import delta, sse


def installed(model, tariff, **more):
    return Model(source="llm", model=model, reservation_tariff=tariff, **more)


def flat(input_price, output_price):
    return {"currency": "USD", "input_per_million": input_price, "output_per_million": output_price}


@pytest.mark.parametrize("prompt", [1000, 100_000, 100_001, 272_000, 272_001])
@pytest.mark.parametrize("hour", [0, 1, 5, 9, 23])
@pytest.mark.parametrize(
    "model, listed_as",
    [
        ("openai:gpt-6-luna", "openai"),
        ("anthropic:claude-haiku-5-5", "anthropic"),
        ("gemini:gemini-3.1-pro-preview", "google"),
        ("deepseek:deepseek-v4-pro", "deepseek"),
    ],
)
def test_a_call_is_charged_the_list_s_price_for_its_size_and_hour(monkeypatch, model, listed_as, hour, prompt):
    prices, then = prices_for(installed(model, suggested_tariff(model))), datetime.now(UTC).replace(hour=hour)
    monkeypatch.setattr(record_prices, "datetime", SimpleNamespace(now=lambda _: then))
    usage = ListUsage(input_tokens=prompt, cache_read_tokens=500, output_tokens=300)
    listed = calc_price(usage, model.partition(":")[2], provider_id=listed_as, genai_request_timestamp=then)
    charge = prices.charge(Usage(prompt, 300, cache_read=500))
    assert charge == math.ceil(listed.total_price * 10**6)
    assert prices.bound(prompt, 300) >= charge


def test_a_reservation_is_at_the_dearest_tier_wherever_that_stands():
    tier = {"up_to_prompt_tokens": 100, "input_per_million": 1, "output_per_million": 50}
    prices = prices_for(installed("groq:any", flat(5, 20) | {"tiers": [tier]}))
    assert (prices.bound(10, 10), prices.charge(Usage(10, 10)), prices.charge(Usage(101, 10))) == (550, 510, 705)


def test_the_cache_s_saving_and_the_price_of_keeping_it_for_an_hour():
    assert prices_for(installed("anthropic:any", flat(4, 20))).saved(Usage(1000, 5, cache_read=1000)) == 3600
    hourly = installed("anthropic:any", flat(4, 20), params={"cache_control": {"type": "ephemeral", "ttl": "1h"}})
    assert prices_for(hourly).bound(1000, 0) == 8000


@pytest.mark.parametrize(
    "figures, microusd",
    [
        ({"cost": 0.01792}, 17_920),
        ({"cost": 0.0001 + 0.0002}, 300),
        ({"cost": 0.0000001}, 1),
        ({"cost": 0}, 0),
        ({"cost": 0.0001, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.002}}, 2100),
        ({"cost": 0.0001, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.002}}, 100),
        *[(unsound, 140) for unsound in ({}, {"cost": -1}, {"cost": "1"}, {"cost": 0, "is_byok": True})],
    ],
)
async def test_openrouter_s_own_figure_is_the_charge(client_for, figures, microusd):
    client = client_for("openai", provider="openrouter", reservation_tariff=flat(1, 4))
    usage = {"prompt_tokens": 100, "completion_tokens": 10} | figures
    reply = await client.ask(sse(delta(content="Hi"), {"usage": usage}, "[DONE]"))
    assert prices_for(client.provider.target.model).charge(reply.usage) == microusd


def test_openrouter_may_use_no_route_above_the_tariff(client_for):
    params = {"provider": {"sort": "price", "max_price": {"prompt": 0.5, "completion": 99}}}
    client = client_for("openai", provider="openrouter", reservation_tariff=flat(1, 4), params=params)
    assert client.body()["provider"] == {"sort": "price", "max_price": {"prompt": 0.5, "completion": 4}}


@pytest.mark.parametrize("address", [None, "http://192.168.1.9:11434", "http://gpu-box:11434", "http://pc.local"])
def test_a_model_on_one_s_own_machine_is_free(address):
    assert suggested_tariff("ollama:qwen3:8b", address) == flat(0, 0)


@pytest.mark.parametrize(
    "model, address",
    [
        *[(model, None) for model in ("openai:no-such", "openai-compat:gpt-6-luna", "ollama:big:120b-cloud", "x", "")],
        ("ollama:qwen3:8b", "https://ollama.com"),
        ("vllm:any", "http://[half-typed"),
    ],
)
def test_an_unknown_price_is_not_guessed(model, address):
    assert suggested_tariff(model, address) is None


@pytest.mark.parametrize("provider", ["openai", "anthropic", "openrouter", "gemini", "deepseek", "groq", "bedrock"])
def test_suggested_models_are_priced_and_draw_no_warning(provider):
    names = suggested_names(provider)
    assert names
    for model in (f"{provider}:{name}" for name in names):
        assert warnings_about(installed(model, suggested_tariff(model), base_url="https://host.invalid")) == []


@pytest.mark.parametrize(
    "model, changes, settings, warning",
    [
        ("openai:gpt-5-mini", {}, {}, "was retired on 2026-12-11"),
        ("gemini:gemini-2.0-flash", {}, {}, "is deprecated"),
        ("openai:gpt-6-luna", {"output_per_million": 0.01}, {}, "below today's list"),
        ("openai:gpt-6-luna", {"cache_write_per_million": None}, {}, "below today's list"),
        ("openai:gpt-6-luna", {}, {"params": {"service_tier": "priority"}}, "below today's list"),
        ("openai:gpt-6-luna", {"tiers": []}, {}, "charged at its dearest"),
        ("ollama:qwen3:8b", {}, {"base_url": "https://ollama.com"}, "price is zero"),
    ],
)
def test_an_installed_model_that_is_out_of_date_draws_a_warning(model, changes, settings, warning):
    (advice,) = warnings_about(installed(model, suggested_tariff(model) | changes, **settings))
    assert warning in advice.detail
