import asyncio
import uuid

import pytest

from runs.kernel.providers import context_size
from tests.support.model_server import failure


@pytest.fixture
def root():
    """A path of the test's own on the shared server."""
    return f"/{uuid.uuid4().hex}"


@pytest.mark.parametrize(
    "settings, size",
    [
        ({"model": "anthropic:claude-haiku-4-5", "context_tokens": 50_000}, 50_000),
        ({"model": "anthropic:claude-haiku-4-5"}, 200_000),
        ({"model": "ollama:any"}, 16_384),
        ({"model": "ollama:any", "context_tokens": 32_000}, 32_000),
        ({"model": "ollama:any", "context_tokens": 32_000, "params": {"num_ctx": 8000}}, 8000),
        ({"model": "openai-compat:unlisted"}, None),
    ],
)
async def test_the_host_document_comes_first_and_then_the_price_list(client_for, settings, size):
    assert await client_for("openai", **settings).provider.context_tokens() == size


def test_ollama_is_given_the_stated_size(client_for):
    assert client_for("ollama", context_tokens=32_000).body()["options"]["num_ctx"] == 32_000


@pytest.mark.parametrize(
    "provider, path, page",
    [
        ("vllm", "/v1/models", {"data": [{"id": "other", "max_model_len": 1}, {"id": "m", "max_model_len": 8192}]}),
        ("anthropic", "/v1/models", {"data": [{"id": "m", "max_input_tokens": 8192}]}),
        ("llamacpp", "/props", {"default_generation_settings": {"n_ctx": 8192}}),
        ("lmstudio", "/api/v0/models", {"data": [{"id": "m", "loaded_context_length": 8192}]}),
    ],
)
async def test_the_server_is_asked_once_however_many_runs_need_it(client_for, model, root, provider, path, page):
    model.pages[root + path] = page
    clients = [client_for("openai", model=f"{provider}:m", base_url=f"{model.origin}{root}/v1") for _ in range(3)]
    assert await asyncio.gather(*(client.provider.context_tokens() for client in clients)) == [8192, 8192, 8192]
    assert await clients[0].provider.context_tokens() == 8192
    assert model.fetched.count(root + path) == 1


async def test_a_silent_server_gives_no_size(client_for, monkeypatch):
    monkeypatch.setattr(context_size, "LOOKUP_SECONDS", 0.05)
    writers = []
    async with await asyncio.start_server(lambda _, writer: writers.append(writer), "127.0.0.1", 0) as server:
        client = client_for("openai", base_url=f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        assert await client.provider.context_tokens() is None
        for writer in writers:
            writer.close()


@pytest.mark.parametrize(
    "error, size",
    [
        ({"message": "prompt is too long: 250000 tokens > 200000 maximum"}, 200_000),
        ({"message": "input length and `max_tokens` exceed context limit: 199759 + 8192 > 200000"}, 200_000),
        ({"message": "This model's maximum context length is 128,000 tokens. You requested 130000."}, 128_000),
        ({"message": "Input tokens exceed the configured limit of 272000", "code": "context_length_exceeded"}, 272_000),
        ({"message": "The input token count (1200293) exceeds the maximum number of tokens allowed (65536)."}, 65_536),
        ({"message": "the request exceeds the available context size", "n_prompt_tokens": 9000, "n_ctx": 4096}, 4096),
        ({"message": "the input length exceeds the context length"}, None),
    ],
)
async def test_an_overflow_tells_the_size_that_it_names(openai, error, size):
    refusal = await openai.fail(failure(400, {"error": error}))
    assert (refusal.code, refusal.context_tokens) == ("model/context_overflow", size)
