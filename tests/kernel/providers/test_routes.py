"""Which protocol, address and headers a model gets."""

import uuid

import pytest

from runs.kernel.documents.host import Credential, Model, parse_host
from runs.kernel.documents.keyring import Keyring
from runs.kernel.errors import Refusal
from runs.kernel.probe import check_connection
from runs.kernel.providers import open_remote
from tests.kernel.providers.wire import PROTOCOLS
from tests.support.model_server import Raw, answer, failure
from tests.support.rig import KEY, PRICED, agent

PORTAL = "/openai/deployments/mine/chat/completions?api-version=2025-01-01-preview"


@pytest.fixture
def usual(client_for):
    """An `openai` model at another address, with no protocol chosen."""
    return client_for("responses", protocol=None)


async def test_a_server_without_the_responses_api_still_serves_and_is_remembered(rig, model):
    rig.configure(model=f"openai:{uuid.uuid4().hex}", **PRICED)
    first, second = [await rig.start(agent({"tools": []}), model.script(answer("Hi"))) for _ in range(2)]
    assert (first.ending.answer, second.ending.answer) == ("Hi", "Hi")
    assert [receipt.basis for receipt in first.receipts.values()] == ["free", "measured"]
    assert len(second.receipts) == 1


@pytest.mark.parametrize(
    "turn, is_free",
    [
        (failure(405, {}), True),
        (failure(501, {}), True),
        (failure(400, {"error": "The model does not support the '/v1/responses' API"}), True),
        (failure(422, {"detail": "messages: field required"}), True),
        (failure(500, {"error": "KeyError: 'messages'"}), False),
        (Raw(PROTOCOLS["openai"].lines(["Whatever the path."])), False),
    ],
)
async def test_however_a_server_takes_an_unknown_route_chat_completions_come_next(usual, turn, is_free):
    error = await usual.fail(turn)
    assert (error.adjusted, error.never_ran, "messages" in usual.body()) == (True, is_free, True)


async def test_a_fault_of_a_server_that_has_the_responses_api_changes_nothing(usual):
    assert not (await usual.fail(failure(401, {}))).adjusted
    await usual.ask(usual.says("Hi"))
    for turn in failure(500, {}), failure(400, {}), failure(404, {"error": {"code": "model_not_found"}}):
        assert not (await usual.fail(turn)).adjusted
    assert "input" in usual.body()


async def test_a_wrong_guess_is_undone_when_the_server_asks_for_responses(usual):
    await usual.fail(failure(500, {}))
    assert (await usual.fail(failure(400, {"error": "To use function tools, use /v1/responses."}))).adjusted
    assert not (await usual.fail(failure(500, {}))).adjusted
    assert "input" in usual.body()


async def test_what_only_chat_completions_can_say_goes_there(client_for, usual, model):
    for settings in {"params": {"seed": 1}}, {"base_url": f"{model.url}/chat/completions"}:
        assert "messages" in client_for("responses", protocol=None, **settings).body()
    await usual.ask(answer(), cap=15)
    assert usual.script.heard[0].body["max_completion_tokens"] == 15


def test_params_are_translated_and_cannot_add_state(client_for):
    params = {"reasoning_effort": "low", "reasoning": {"summary": "auto"}, "previous_response_id": "r"}
    body = client_for("responses", params=params).body()
    assert (body["reasoning"], body["store"]) == ({"effort": "low", "summary": "auto"}, False)
    assert not body.keys() & {"reasoning_effort", "previous_response_id"}


async def test_a_model_without_reasoning_is_not_asked_for_it_again(usual):
    refusal = {"error": {"message": "Encrypted content is not supported with this model.", "param": "include"}}
    assert (await usual.fail(failure(400, refusal))).adjusted
    assert usual.body().keys() & {"input", "include"} == {"input"}


@pytest.mark.parametrize(
    "name, pasted, protocol, path, header",
    [
        ("azure:mine", "", "responses", "/openai/v1/responses", "api-key"),
        ("azure:mine", "/openai/v1/", "responses", "/openai/v1/responses", "api-key"),
        ("azure:mine", PORTAL, "responses", "/openai/v1/responses", "api-key"),
        ("bedrock:openai.gpt-x", "", "responses", "/openai/v1/responses", "authorization"),
        ("bedrock:openai.gpt-x", "/v1", "responses", "/v1/responses", "authorization"),
        ("bedrock:us.anthropic.claude-x", "", "anthropic", "/anthropic/v1/messages", "x-api-key"),
        ("bedrock:us.anthropic.claude-x", "/openai/v1", "anthropic", "/anthropic/v1/messages", "x-api-key"),
        ("bedrock:anthropic.claude-x", "/anthropic/v1/messages", "anthropic", "/anthropic/v1/messages", "x-api-key"),
    ],
)
async def test_azure_and_bedrock_take_an_address_as_people_paste_it(
    client_for, model, name, pasted, protocol, path, header
):
    client = client_for("openai", model=name, base_url=model.origin + pasted)
    assert (await client.ask(PROTOCOLS[protocol].lines(["Hi"]))).text == "Hi"
    heard = client.script.heard[0]
    assert (heard.path, [name for name, value in heard.headers.items() if KEY in value]) == (path, [header])
    assert "?" not in client.provider.target.url("")


async def test_extra_headers_may_hold_a_credential_which_no_error_shows(openai):
    headers = {"X-Team": "blue", "Authorization": {"credential": "gate", "prefix": "Token "}}
    keyring = Keyring({"gate": Credential(literal="gate-0123456789")})
    openai.provider = await open_remote(Model(source="llm", headers=headers, **openai.settings), keyring, None)
    error = await openai.fail(failure(401, {"error": "Not gate-0123456789"}))
    heard = openai.script.heard[0].headers
    assert (heard["x-team"], heard["authorization"]) == ("blue", "Token gate-0123456789")
    assert "0123456789" not in error.message


TIER = {"input_per_million": 1, "output_per_million": 1}


@pytest.mark.parametrize(
    "settings, fault",
    [
        ({"headers": {"X-Key": {"credential": "absent"}}}, "main.headers: no credential is called absent"),
        ({"headers": {"X-Key": {"credentail": "key"}}}, "main.headers.X-Key.credentail: unknown key (did you mean"),
        ({"headers": {"X-Key": "a\r\nHost: b"}}, "main.headers.X-Key: must be one line of ASCII text"),
        ({"headers": {"X Key:": "a"}}, "main.headers: has a name with"),
        ({"headers": {"Content-Length": "1"}}, "main.headers.Content-Length: is set by Planter"),
        ({"headers": {"X-Key": "a", "x-key": "b"}}, "x-key is listed twice"),
        ({"model": "azure:mine"}, "main.base_url: is required for azure, such as https://"),
        ({"model": "anthropic:any", "protocol": "responses"}, "main.protocol: is only for"),
        ({"context_tokens": 0}, "main.context_tokens: must be greater"),
        ({"reservation_tariff": TIER | {"currency": "USD", "tiers": [TIER]}}, "tiers.0: needs up_to_prompt_tokens"),
        ({"reservation_tariff": TIER | {"currency": "USD", "tiers": [TIER | {"from_utc": "4:00"}]}}, "such as 04:30"),
    ],
)
def test_a_faulty_setting_is_named(settings, fault):
    with pytest.raises(Refusal) as refused:
        parse_host({"install": {"main": {"source": "llm", "model": "openai:any"} | settings}})
    assert fault in refused.value.message


async def test_a_list_of_models_is_read_to_its_last_page_and_tells_of_retirement(client_for, model):
    root = f"/{uuid.uuid4().hex}"
    last = {"data": [{"id": "b", "retires_at": "2020-02-01T00:00:00Z"}], "has_more": True, "last_id": "a"}
    model.pages[f"{root}/v1/models"] = {"data": [{"id": "a"}], "has_more": True, "last_id": "a"}
    model.pages[f"{root}/v1/models?after_id=a"] = last  # A faulty server, which offers this page for ever.
    client = client_for("anthropic", model="anthropic:b", base_url=model.origin + root)
    assert await client.provider.model_names() == ["a", "b"]
    report = await check_connection("main", client.provider.target.model, Keyring({}), None, 30_000)
    assert [check.status for check in report.checks] == ["ok", "ok", "warning"]
    assert report.checks[-1].detail == "b was retired on 2020-02-01."
