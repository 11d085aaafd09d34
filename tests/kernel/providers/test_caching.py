"""Cache marks and keys, thinking that is bound to its prompt, and what both do to a price."""

import json
from dataclasses import replace

import pytest

from runs.kernel.documents.host import Model
from runs.kernel.messages import Message, ToolCall, Usage
from runs.kernel.record.prices import prices_for
from tests.kernel.providers.wire import TOOLS, delta, sse
from tests.support.model_server import failure

MARK = ', "cache_control": {"type": "ephemeral"}'


def conversation(steps):
    messages = [Message("system", "Rules."), Message("user", "Go.")]
    for step in range(steps):
        messages.append(Message("assistant", "", (ToolCall(f"c{step}", "search", "{}"),)))
        messages.append(Message("tool", f"Result {step}.", call_id=f"c{step}", tool="search"))
    return messages


def marked(value):
    """The text of each block that holds a mark."""
    if isinstance(value, dict) and "cache_control" in value:
        return [value.get("text") or value.get("content") or value["name"]]
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [text for member in members for text in marked(member)]


@pytest.fixture(params=["anthropic", "openrouter"])
def claude(request, client_for):
    if request.param == "anthropic":
        return client_for("anthropic")
    return client_for("openai", model=f"openrouter:anthropic/claude-{request.node.name}")


def test_the_system_prompt_and_the_last_three_points_are_marked(claude):
    messages = conversation(4)
    assert marked(claude.body(messages)) == []
    assert marked(claude.body(messages, cache_points=[1, 3, 5, 9])) == ["Rules.", "Result 0.", "Result 1.", "Result 3."]


def test_a_moving_mark_changes_nothing_else(claude):
    messages = conversation(6)
    plain = json.dumps(claude.body(messages))
    for points in [1], [3, 5], [13]:
        assert json.dumps(claude.body(messages, cache_points=points)).replace(MARK, "") == plain


def test_without_a_system_prompt_the_tools_are_marked(anthropic):
    assert marked(anthropic.body(conversation(0)[1:], cache_points=[0])) == ["search", "Go."]


def test_other_models_and_an_operator_s_own_caching_get_no_marks(client_for):
    own = client_for("anthropic", params={"cache_control": {"type": "ephemeral", "ttl": "1h"}})
    for client in client_for("openai", provider="openrouter"), client_for("ollama"), own:
        body = client.body(conversation(1), cache_points=[3])
        assert marked([body["messages"], body.get("system")]) == []


async def test_refused_marks_are_left_out(claude):
    refusal = failure(400, {"error": {"message": "messages.0.content.0.cache_control: Extra inputs are not permitted"}})
    assert (await claude.fail(refusal, messages=conversation(1), cache_points=[3])).adjusted
    assert marked(claude.body(conversation(1), cache_points=[3])) == []
    assert not (await claude.fail(refusal, messages=conversation(1), cache_points=[3])).adjusted


@pytest.mark.parametrize("provider, field", [("openai", "prompt_cache_key"), ("openrouter", "session_id")])
async def test_a_cache_key_is_sent_until_it_is_refused(client_for, provider, field):
    client = client_for("responses" if provider == "openai" else "openai", provider=provider)
    first, again, other = (client.body(cache_key=key)[field] for key in ("a" * 500, "a" * 500, "b"))
    assert first == again != other
    assert len(first) <= 64
    assert (await client.fail(failure(400, {"error": f"Unknown field {field}"}), cache_key="a")).adjusted
    assert field not in client.body(cache_key="a")
    assert field not in client_for("openai").body(cache_key="a")


async def think(claude, messages, signature):
    """Add a reply that holds thinking with this signature, and the user's next words."""
    if claude.wire.provider == "anthropic":
        turn = [line.replace("SIG", signature) for line in claude.says("Done.", thought="Hm.")]
    else:
        details = [{"type": "reasoning.text", "text": "Hm.", "signature": signature}]
        turn = sse(delta(reasoning_details=details), delta(content="Done."), "[DONE]")
    reply = await claude.ask(turn, messages, cache_points=[len(messages) - 1])
    stored = Message.from_json({"calls": [], "role": "assistant", "text": reply.text, "opaque": reply.opaque})
    messages += [stored, Message("user", "More.")]


def signatures(claude, messages, tools=TOOLS):
    sent = json.dumps(claude.body(messages, tools))
    assert "seal" not in sent
    return [signature for signature in ("FIRST", "SECOND", "THIRD") if signature in sent]


async def test_thinking_goes_back_only_after_the_prompt_that_it_followed(claude):
    messages = conversation(1)
    await think(claude, messages, "FIRST")
    await think(claude, messages, "SECOND")
    assert signatures(claude, messages) == ["FIRST", "SECOND"]
    assert signatures(claude, messages, TOOLS[:1]) == []
    assert signatures(claude, [Message("system", "Other rules."), *messages[1:]]) == []
    assert signatures(claude, messages[:2] + messages[4:]) == []

    messages[5] = replace(messages[5], text="Shorter.")
    assert signatures(claude, messages) == ["FIRST"]
    await think(claude, messages, "THIRD")
    assert signatures(claude, messages) == ["FIRST", "THIRD"]


@pytest.mark.parametrize(
    "model, cache_prices, bound, charge",
    [
        ("anthropic:claude-x", {}, 5000, 400 + 240 + 1500),
        ("openrouter:anthropic/claude-x", {}, 5000, 400 + 240 + 1500),
        ("anthropic:claude-x", {"cached_input_per_million": 0.2, "cache_write_per_million": 8}, 8000, 400 + 120 + 2400),
        ("anthropic:another-maker-s", {}, 5000, 400 + 2400 + 1500),
        ("openai:any", {}, 4000, 4000),
    ],
)
def test_a_tariff_without_cache_prices_still_covers_claude_s_bill(model, cache_prices, bound, charge):
    tariff = {"currency": "USD", "input_per_million": 4, "output_per_million": 20} | cache_prices
    prices = prices_for(Model(source="llm", model=model, base_url="http://127.0.0.1", reservation_tariff=tariff))
    assert (prices.bound(1000, 0), prices.charge(Usage(1000, 0, cache_read=600, cache_write=300))) == (bound, charge)
