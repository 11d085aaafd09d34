import pytest
from genai_prices import Usage, calc_price

from runs.kernel.documents.host import Tariff
from runs.kernel.providers.prices import suggested_tariff


@pytest.mark.parametrize(
    "model, listed_as",
    [
        ("openai:gpt-5-mini", "openai"),
        ("anthropic:claude-sonnet-4-5", "anthropic"),
        ("gemini:gemini-2.5-pro", "google"),
    ],
)
def test_a_tariff_is_the_price_of_the_longest_prompt(model, listed_as):
    tariff = Tariff(**suggested_tariff(model))
    price = calc_price(Usage(input_tokens=10**6, output_tokens=10**6), model.split(":")[1], provider_id=listed_as)
    assert (tariff.input_per_million, tariff.output_per_million) == (
        float(price.input_price),
        float(price.output_price),
    )


def test_a_local_model_is_free():
    assert suggested_tariff("ollama:qwen3:8b") == {"currency": "USD", "input_per_million": 0, "output_per_million": 0}


@pytest.mark.parametrize("model", ["openai:no-such", "openai-compat:gpt-5-mini", "ollama:gpt-oss:120b-cloud", "x", ""])
def test_an_unknown_price_is_not_guessed(model):
    assert suggested_tariff(model) is None
