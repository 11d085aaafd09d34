"""What is changed in a request, what is reserved for it, and what is refused."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runs.kernel.documents.host import Model
from runs.kernel.errors import Refusal
from runs.kernel.gateway.asked import ROUTES, read_request
from runs.kernel.gateway.bounds import Bound
from runs.kernel.gateway.marks import keys_followed_by
from runs.kernel.gateway.outgoing import body_for, cap_for
from runs.kernel.providers.target import Target
from tests.gateway.provider import Provider
from tests.gateway.support import Agent, install_models, runs_of
from tests.support.model_server import answer, look
from tests.support.rig import PRICED

HELLO = {"messages": [{"role": "user", "content": "Hello."}]}
OPENAI = Model(source="llm", model="openai:gpt-test")


def asking(wire, body, headers=None):
    return read_request(wire, json.dumps({"model": "m"} | HELLO | body).encode(), headers or {})


def saying(*parts, field="messages"):
    return {field: [{"role": "user", "content": list(parts)}]}


@pytest.mark.parametrize(
    "wire, body, field",
    [
        ("chat_completions", {"service_tier": "priority"}, "service_tier"),
        ("chat_completions", {"web_search_options": {}}, "web_search_options"),
        ("chat_completions", {"modalities": ["text", "audio"]}, "modalities"),
        ("chat_completions", {"prediction": {"type": "content", "content": "a"}}, "prediction"),
        ("chat_completions", saying({"type": "file", "file": {"file_id": "f"}}), "messages[0].content[0] (file)"),
        ("chat_completions", saying({"type": "input_audio"}), "messages[0].content[0] (input_audio)"),
        ("responses", {"previous_response_id": "resp_elsewhere"}, "previous_response_id"),
        ("responses", {"conversation": "conv_1"}, "conversation"),
        ("responses", {"input": [{"id": "msg_1"}]}, "input[0] (item_reference)"),
        ("responses", {"tools": [{"type": "web_search"}]}, "tools[0] (web_search)"),
        ("responses", {"prompt_cache_options": {"ttl": "12h"}}, "prompt_cache_options"),
        ("messages", {"speed": "fast"}, "speed"),
        ("messages", {"mcp_servers": [{"url": "u"}]}, "mcp_servers"),
        ("messages", saying({"type": "document", "source": {"type": "url"}}), "messages[0].content[0] (document)"),
        ("messages", {"tools": [{"type": "bash_20250124", "name": "bash"}], "service_tier": "auto"}, None),
        ("messages", saying({"type": "document", "source": {"type": "text", "data": "Plain."}}), None),
        ("chat_completions", saying({"type": "image_url", "image_url": {"url": "https://example.com/a"}}), None),
    ],
)
def test_what_cannot_be_bounded_is_named(wire, body, field):
    refusal = Bound(asking(wire, body), OPENAI, None).unbounded
    assert (refusal and refusal.key) == field


def test_only_betas_that_leave_the_price_alone_are_bounded():
    def refusal(betas):
        return Bound(asking("messages", {}, {"anthropic-beta": betas}), OPENAI, None).unbounded

    assert refusal("interleaved-thinking-2025-05-14") is None
    assert "context-1m" in refusal("interleaved-thinking-2025-05-14, context-1m-2025-08-07").message


@pytest.mark.parametrize(
    "provider, given_caps, sent_caps",
    [
        ("openai", {}, {"max_completion_tokens": 100}),
        ("openai", {"max_tokens": 7}, {"max_tokens": 7}),
        ("ollama", {"max_completion_tokens": 900}, {"max_completion_tokens": 100, "max_tokens": 100}),
        ("gemini", {"max_completion_tokens": 7}, {"max_tokens": 7}),
        ("llamacpp", {"n_predict": 900, "Max_Tokens": 900}, {"n_predict": 100, "max_tokens": 100}),
    ],
)
def test_the_cap_goes_in_a_field_that_the_server_heeds(provider, given_caps, sent_caps):
    asked = asking("chat_completions", given_caps | {"novel": [1]})
    target = Target(Model(source="llm", model=f"{provider}:real"), None, None)
    sent = json.loads(body_for(asked, target, cap_for(asked, 100), is_capped=True))
    assert sent == HELLO | {"model": "real", "novel": [1]} | sent_caps


WORDS = st.sampled_from(
    [
        "type",
        "role",
        "content",
        "text",
        "user",
        "assistant",
        "tool",
        "tool_calls",
        "function",
        "name",
        "id",
        "source",
        "image",
        "image_url",
        "tool_use",
        "tool_result",
        "tool_use_id",
        "function_call",
        "call_id",
        "output",
        "\ud800",
    ]
)
VALUES = st.recursive(
    WORDS | st.none() | st.integers(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner),
    max_leaves=8,
)
MESSAGES = st.lists(st.fixed_dictionaries({"role": WORDS, "content": VALUES}) | VALUES, max_size=3)


@given(st.sampled_from(list(ROUTES)), MESSAGES, st.lists(VALUES, max_size=1))
def test_any_request_is_read_or_refused(wire, messages, tools):
    try:
        asked = asking(wire, {"messages": messages, "input": messages, "tools": tools})
    except Refusal as refusal:
        assert refusal.status == 400
    else:
        Bound(asked, OPENAI, None)
        keys_followed_by("key:1", asked)


def test_choices_images_and_an_hour_s_cache_are_reserved_for(tenant, model):
    model.script(Provider())
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 500_000}}
    for_an_hour = saying({"type": "text", "text": "Hello.", "cache_control": {"type": "ephemeral", "ttl": "1h"}})
    for route, body in [
        ("/chat/completions", HELLO | {"model": "gpt", "n": 5}),
        ("/chat/completions", saying(image) | {"model": "gpt"}),
        ("/messages", for_an_hour | {"model": "claude"}),
    ]:
        tenant.api.post(route, json=body | {"max_tokens": 1000}).raise_for_status()
    choices, picture, cached = (run.ended()["receipts"][0] for run in runs_of(tenant))
    assert 5000 < choices["reserved_tokens"] < 6000 and 21_000 < picture["reserved_tokens"] < 22_000
    tariff = PRICED["reservation_tariff"]
    written = (cached["reserved_tokens"] - 1000) * 2 * tariff["input_per_million"]
    assert cached["reserved_microusd"] == written + 1000 * tariff["output_per_million"]


def test_what_the_server_has_counted_is_not_reserved_by_its_bytes_again(tenant, model):
    agent = Agent(tenant, model.script(*[look(usage=(10_000, 10))] * 3, answer()))
    agent.messages[0]["content"] += "word " * 10_000
    agent.step()
    agent.step()
    agent.messages.insert(0, {"role": "system", "content": "Something new."})
    agent.step()
    agent.step()
    reserved = [receipt["reserved_tokens"] // 10_000 for receipt in runs_of(tenant)[0].ended()["receipts"]]
    assert reserved == [5, 1, 5, 1]


def test_an_unbounded_request_is_refused_only_under_a_ceiling_or_budget(tenant, model):
    script = model.script(Provider())

    def status():
        return tenant.api.post(
            "/chat/completions", json=HELLO | {"model": "gpt", "service_tier": "priority"}
        ).status_code

    assert (status(), script.heard, runs_of(tenant)) == (400, [], [])
    install_models(tenant.planter, ceiling=None)
    assert status() == 200
    tenant.planter.admin.patch(tenant.path, json={"monthly_microusd": 10**9})
    assert status() == 400


@pytest.mark.parametrize(
    "route, body, status, words",
    [
        ("/messages", b"{", 400, "not JSON"),
        ("/messages", b" " * 9_000_000, 413, "8 MB"),
        ("/messages", HELLO | {"model": "main"}, 400, "POST /v1/chat/completions"),
        ("/responses", {"model": "claude", "input": "Hello."}, 400, "POST /v1/messages"),
        ("/chat/completions", HELLO | {"model": "mian"}, 404, "did you mean main"),
        ("/chat/completions", {"model": "main", "messages": [7]}, 400, "messages[0]"),
        ("/chat/completions", HELLO | {"model": "main", "max_tokens": -1}, 400, "max_tokens"),
        ("/chat/completions", {"model": "main", "messages": HELLO["messages"] * 20_001}, 400, "at most 20,000"),
    ],
    ids=range(8),
)
def test_a_bad_request_gets_an_error_in_its_protocol_s_form(tenant, route, body, status, words):
    response = tenant.api.post(route, content=body if isinstance(body, bytes) else json.dumps(body))
    assert (response.status_code, words in response.json()["error"]["message"]) == (status, True)
    assert (response.json().get("type") == "error") == (route == "/messages")


def test_it_takes_a_tenant_s_key_and_offers_that_tenant_s_models(tenant):
    planter = tenant.planter
    assert [api.get("/models").status_code for api in (planter.admin, planter.client("plnt_wrong"))] == [403, 401]
    install_models(planter, tenants=["another"])
    assert [each["id"] for each in tenant.api.get("/models").json()["data"]] == ["gpt", "claude"]
    assert tenant.api.post("/chat/completions", json=HELLO | {"model": "main"}).status_code == 404
