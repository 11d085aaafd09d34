"""Real clients, with nothing changed but the base URL and the key. Each is imported by the tests that use it."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pytest
from pydantic import BaseModel

from console.gateway.snippets import snippets_for
from runs.gateway.terms import Offer
from runs.kernel.documents.host import Model
from tests.gateway.provider import ANSWER, ARGUMENTS, Provider
from tests.gateway.support import CALL, runs_of
from tests.kernel.providers.wire import delta, sse
from tests.support.model_server import Raw, failure
from tests.support.rig import KEY

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
HELLO = [{"role": "user", "content": "Hello."}]
WIRES = ["chat", "responses", "messages"]


class Place(BaseModel):
    city: str


def weather(city: str) -> str:
    """The weather in a city."""
    return f"Sun in {city}."


@pytest.fixture
def oai(tenant):
    with openai.OpenAI(base_url=f"{tenant.planter.url}/v1", api_key=tenant.key) as client:
        yield client


@pytest.fixture
def claude(tenant):
    with anthropic.Anthropic(base_url=tenant.planter.url, api_key=tenant.key) as client:
        yield client


def assert_two_turns(tenant):
    """One session: a run that used the tool and answered, and a run for the user's next message."""
    first, second = runs_of(tenant)
    assert first.session_id == second.session_id
    charged = [run.ended()["usage"]["llm_budget"]["cost"]["charged"] for run in (first, second)]
    assert (charged, first.now()["answer"], second.now()["message"]) == ([2 * CALL, CALL], ANSWER, "And tomorrow?")
    payloads = {event["kind"]: event["payload"] for event in first.events()}
    assert (payloads["tool_call"]["args"], payloads["tool_result"]["output"]) == ({"city": "Oslo"}, "Sun in Oslo.")


def pydantic_model(tenant, wire):
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    if wire == "messages":
        return AnthropicModel("claude", provider=AnthropicProvider(base_url=tenant.planter.url, api_key=tenant.key))
    kind = OpenAIChatModel if wire == "chat" else OpenAIResponsesModel
    return kind("gpt", provider=OpenAIProvider(base_url=f"{tenant.planter.url}/v1", api_key=tenant.key))


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("wire", WIRES)
async def test_a_pydantic_ai_agent(tenant, model, wire, streams):
    from pydantic_ai import Agent, BinaryContent

    async def watch(context, events):
        async for _ in events:
            pass

    script = model.script(Provider())
    settings = {"anthropic_cache_instructions": True, "anthropic_cache_messages": True}
    agent = Agent(pydantic_model(tenant, wire), tools=[weather], instructions="Be brief.", model_settings=settings)
    how = {"event_stream_handler": watch} if streams else {}
    async with agent:
        first = await agent.run(["The weather here?", BinaryContent(b"png", media_type="image/png")], **how)
        await agent.run("And tomorrow?", message_history=first.all_messages(), **how)
    assert first.output == ANSWER and (script.heard[0].body.get("stream") or not streams)
    assert_two_turns(tenant)


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("wire", WIRES)
def test_a_langchain_loop(tenant, model, wire, streams):
    from langchain_anthropic import ChatAnthropic
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI

    model.script(Provider())
    url, options = tenant.planter.url, {"api_key": tenant.key, "streaming": streams}
    if wire == "messages":
        chat = ChatAnthropic(model="claude", base_url=url, **options)
    else:
        chat = ChatOpenAI(model="gpt", base_url=f"{url}/v1", use_responses_api=wire == "responses", **options)
    chat = chat.bind_tools([forecast := tool(weather)])
    image = {"type": "image", "base64": PIXEL, "mime_type": "image/png"}
    messages = [("system", "Be brief."), ("user", [{"type": "text", "text": "The weather here?"}, image])]
    messages.append(reply := chat.invoke(messages))
    messages.append(forecast.invoke(reply.tool_calls[0]))
    messages.append(reply := chat.invoke(messages))
    chat.invoke([*messages, ("user", "And tomorrow?")])
    assert reply.text == ANSWER
    assert_two_turns(tenant)


def test_the_sdks_get_structured_output(tenant, model, oai, claude):
    script = model.script(Provider(ARGUMENTS))
    chat = oai.chat.completions.parse(model="gpt", messages=HELLO, response_format=Place)
    response = oai.responses.parse(model="gpt-test", input="Hello.", text_format=Place)
    with claude.messages.stream(model="claude", max_tokens=99, messages=HELLO, output_format=Place) as stream:
        message = stream.get_final_message()
    assert chat.choices[0].message.parsed == response.output_parsed == message.parsed_output == Place(city="Oslo")
    assert [heard.body["model"] for heard in script.heard] == ["gpt-test", "gpt-test", "claude-test"]
    assert script.heard[2].headers["x-api-key"] == KEY and tenant.key not in json.dumps(script.heard[2].headers)


def test_previous_response_id_joins_the_run_and_is_reserved_for(tenant, model, oai):
    model.script(Provider())
    tools = [{"type": "function", "name": "weather", "parameters": {"type": "object"}}]
    first = oai.responses.create(model="gpt", input="Hello.", tools=tools)
    result = {"type": "function_call_output", "call_id": first.output[0].call_id, "output": "Sun in Oslo."}
    second = oai.responses.create(model="gpt", input=[result], previous_response_id=first.id)
    oai.responses.create(model="gpt", input="And tomorrow?", previous_response_id=second.id)
    assert_two_turns(tenant)


def test_a_usage_chunk_comes_only_when_asked_for(tenant, model, oai):
    model.script(Provider())
    plain = list(oai.chat.completions.create(model="main", messages=HELLO, stream=True))
    asked = oai.chat.completions.create(
        model="main", messages=HELLO, stream=True, stream_options={"include_usage": True}
    )
    assert [bool(chunk.usage) for chunk in (*plain, *asked)] == [False, False, False, False, True]
    assert [run.ended()["usage"]["llm_spend"]["microusd"] for run in runs_of(tenant)] == [CALL, CALL]


def test_the_sdks_list_models(oai, claude):
    assert [each.id for each in oai.models.list()] == [each.id for each in claude.models.list()] != []


def test_the_provider_s_error_passes_through_less_the_key(tenant, model, oai):
    said = {"error": {"message": f"Slow down, {KEY}.", "code": "rate_limit_exceeded"}}
    script = model.script(failure(429, said, retry_after="7", set_cookie="a=b"))
    with pytest.raises(openai.RateLimitError) as raised:
        oai.with_options(max_retries=0).chat.completions.create(model="main", messages=HELLO)
    headers = raised.value.response.headers
    assert raised.value.body == {"message": "Slow down, [redacted].", "code": "rate_limit_exceeded"}
    assert (headers["retry-after"], "set-cookie" in headers, len(script.heard)) == ("7", False, 1)
    run = runs_of(tenant)[0].ended()
    assert (run["error"]["code"], run["usage"]["llm_budget"]["cost"]["charged"]) == ("model/rate_limited", 0)


@pytest.mark.parametrize("wire", WIRES)
def test_a_kill_in_mid_stream_is_an_error_to_the_sdk(tenant, model, oai, claude, wire):
    piece = {
        "chat": sse(delta(content="word"))[0],
        "responses": sse({"type": "response.output_text.delta", "delta": "word"})[0],
        "messages": 'event: message_delta\ndata: {"type": "message_delta", "delta": {}}\n\n',
    }[wire]
    model.script(Raw([piece] * 3000, gap=0.02))
    if wire == "messages":
        stream = claude.messages.create(model="claude", max_tokens=9999, messages=HELLO, stream=True)
    elif wire == "chat":
        stream = oai.chat.completions.create(model="gpt", messages=HELLO, stream=True)
    else:
        stream = oai.responses.create(model="gpt", input="Hello.", stream=True)
    next(stream)
    assert runs_of(tenant)[0].kill()
    with pytest.raises((openai.APIError, anthropic.APIError), match="Killed by"):
        list(stream)


@pytest.mark.parametrize(
    "alias, spec",
    [
        ("main", {"model": "openai-compat:test"}),
        ("claude", {"model": "anthropic:claude-test"}),
        ("gpt", {"model": "vllm:test", "protocol": "responses"}),
    ],
)
def test_the_tenant_page_s_snippets_run(tenant, model, monkeypatch, capsys, alias, spec):
    model.script(Provider())
    monkeypatch.setenv("PLANTER_KEY", tenant.key)
    offer = Offer(tenant.id, True, {alias: Model(source="llm", base_url=model.url, **spec)}, False)
    curl, *programs = (each.code for each in snippets_for(offer, tenant.planter.url) if each.code)
    assert ANSWER in subprocess.check_output(["bash", "-c", curl], env=os.environ | {"no_proxy": "*"}, text=True)
    with ThreadPoolExecutor(1) as own_loop:
        for program in programs:
            own_loop.submit(exec, program, {}).result()
    assert capsys.readouterr().out.splitlines() == [ANSWER] * 3
