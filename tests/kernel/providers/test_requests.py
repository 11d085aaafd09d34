import json
import random

import pytest

from runs.kernel.documents.host import Model
from runs.kernel.messages import Message, Request, ToolCall
from runs.kernel.providers.remote import DIALECTS, RemoteProvider
from tests.support.model_server import failure
from tests.support.rig import KEY

UNTIDY = [
    Message("system", "Be brief."),
    Message("user", "One."),
    Message("assistant", " "),
    Message("user", "Two."),
    Message("assistant", "", (ToolCall("functions.search:0", "search", '{"cut'), ToolCall("b", "search", '{"a":1}'))),
    Message("tool", "Error.", call_id="functions.search:0", tool="search"),
    Message("tool", "Found.", call_id="b", tool="search"),
    Message("user", ""),
]


def test_openai_gets_turns_that_a_strict_server_accepts(openai):
    messages = openai.body(UNTIDY)["messages"]
    assert [message["role"] for message in messages] == ["system", "user", "assistant", "tool", "tool", "user"]
    assert [message["content"] for message in messages[1:]] == ["One.\n\nTwo.", None, "Error.", "Found.", "(empty)"]
    assert [call["function"]["arguments"] for call in messages[2]["tool_calls"]] == ["{}", '{"a":1}']


def test_anthropic_gets_alternating_turns_with_plain_ids(anthropic):
    body = anthropic.body(UNTIDY)
    _, calls, results = (message["content"] for message in body["messages"])
    assert (body["system"], body["max_tokens"]) == ([{"type": "text", "text": "Be brief."}], 100)
    assert [(block["type"], block["input"]) for block in calls] == [("tool_use", {}), ("tool_use", {"a": 1})]
    assert [block.get("tool_use_id") for block in results] == [calls[0]["id"], "b", None]
    assert calls[0]["id"].isalnum()


def test_ollama_gets_options_and_is_told_never_to_cut_the_prompt(client_for):
    body = client_for("ollama", params={"temperature": 0, "think": False, "num_ctx": 999}).body(UNTIDY, force="search")
    assert body["options"] == {"temperature": 0, "num_predict": 100, "num_ctx": 999}
    assert (body["truncate"], body["shift"], body["think"], "tool_choice" in body) == (False, False, False, False)
    assert [call["function"]["arguments"] for call in body["messages"][2]["tool_calls"]] == [{}, {"a": 1}]
    assert client_for("ollama").body()["options"]["num_ctx"] == 16_384


@pytest.mark.parametrize("name", ["openai", "anthropic"])
def test_params_pass_through_but_cannot_raise_the_cap(client_for, name):
    body = client_for(name, params={"temperature": 0.5, "max_tokens": 9999, "num_ctx": 5}).body(tools=())
    assert (body["temperature"], body["max_tokens"]) == (0.5, 100)
    assert not body.keys() & {"num_ctx", "tools", "tool_choice"}


def test_presets_supply_each_servers_habits(client_for):
    body = client_for("openai", provider="openai", protocol="chat_completions").body()
    assert (body["max_completion_tokens"], "max_tokens" in body) == (100, False)
    assert body["stream_options"] == {"include_usage": True}
    assert client_for("openai", provider="llamacpp").body(force="search")["tool_choice"] == "required"


async def test_the_key_goes_in_the_protocols_header(client, protocol):
    await client.ask(client.says("Hi"))
    name, value = ("x-api-key", KEY) if protocol == "anthropic" else ("authorization", f"Bearer {KEY}")
    headers = client.script.heard[0].headers
    assert (headers[name], json.dumps(headers).count(KEY)) == (value, 1)
    assert ("anthropic-version" in headers) == (protocol == "anthropic")


async def test_an_address_works_as_people_paste_it(client_for, model, protocol):
    path = client_for(protocol).wire.path
    for tail in ["/v1/", path, "/v1?api-version=1"] + [""] * (protocol != "openai"):
        client = client_for(protocol, base_url=model.origin + tail)
        await client.ask(client.says("Hi"))
        assert client.script.heard[0].path == path


@pytest.mark.parametrize(
    "name, required", [("openai", "required"), ("responses", "required"), ("anthropic", {"type": "any"})]
)
async def test_forcing_steps_down_and_is_remembered_for_the_model(client_for, name, required):
    client, refusal = client_for(name), failure(400, {"error": {"message": "tool_choice is not supported"}})
    assert "search" in json.dumps(client.body(force="search")["tool_choice"])
    assert (await client.fail(refusal, force="search")).adjusted
    body = client_for(name, **client.settings).body(force="search")
    assert (body["tool_choice"], len(body["tools"]), "search" in json.dumps(body["tools"])) == (required, 1, True)
    assert (await client.fail(refusal, force="search")).adjusted
    body = client.body(force="search")
    assert ("tool_choice" in body, len(body["tools"])) == (False, 2)
    assert not (await client.fail(refusal, force="search")).adjusted
    assert "tool_choice" in client_for(name).body(force="search")


@pytest.mark.parametrize(
    "complaint, field, value",
    [
        ({"message": "Unknown field stream_options"}, "stream_options", None),
        ({"message": "Unsupported parameter max_tokens. Use max_completion_tokens."}, "max_completion_tokens", 100),
        ({"message": "Tools are not supported with this.", "param": "reasoning_effort"}, "reasoning_effort", "none"),
    ],
)
async def test_a_refused_field_is_changed(openai, complaint, field, value):
    error = await openai.fail(failure(400, {"error": complaint}))
    assert (error.adjusted, error.never_ran, openai.body().get(field)) == (True, True, value)


@pytest.mark.parametrize("provider", ["openai", "groq", "anthropic", "ollama"])
def test_a_growing_conversation_is_encoded_as_if_afresh_at_each_step(provider):
    chance, settings = random.Random(provider), Model(source="llm", model=f"{provider}:any")
    remembering, messages = RemoteProvider(settings, None, None), [Message("system", "Rules."), Message("user", "Go.")]
    for number in range(200):
        role, text = chance.choice(["user", "assistant", "calls", "calls"]), chance.choice(["", " ", "Words."])
        if role == "calls":
            messages.append(Message("assistant", text, (ToolCall(f"c{number}", "search", "{}"),)))
            messages.append(Message("tool", text, call_id=f"c{number}", tool="search"))
        else:
            messages.append(Message(role, text))
        if number % 50 == 49:
            messages[chance.randrange(1, number)] = Message("user", f"An earlier message, changed at step {number}.")
        if number % 30 == 29:
            del messages[chance.randrange(1, len(messages))]
        request = Request(list(messages), 100)
        dialect = DIALECTS[remembering.target.quirks.protocol]
        spoken = dialect.messages(remembering.target, messages, ())
        assert json.loads(remembering.encode(request))[dialect.messages_field.decode()] == spoken
