import importlib

import pytest

from tests.kernel.providers.conversation import Conversation
from tests.support.rig import PRICED, agent

CHAT = {"model": "openai:strict", "protocol": "chat_completions"}
MODELS = {
    "openai, chat": ("ChatCompletions", CHAT),
    "openai": ("Responses", {"model": "openai:strict"}),
    "azure": ("Responses", {"model": "azure:strict"}),
    "bedrock": ("Responses", {"model": "bedrock:openai.strict"}),
    "anthropic": ("Messages", {"model": "anthropic:claude-strict"}),
    "bedrock, Claude": ("Messages", {"model": "bedrock:us.anthropic.claude-strict"}),
}
# In each of six requests. Claude's earlier thinking must go once a result before it has been removed.
THOUGHTS = {"ChatCompletions": [], "Responses": [0, 1, 2, 3, 4, 5], "Messages": [0, 1, 2, 3, 1, 2]}
each_model = pytest.mark.parametrize("api, settings", MODELS.values(), ids=MODELS)


@pytest.fixture
def imitations():
    """The SDKs take seconds to import, which collecting other tests should not wait for."""
    return importlib.import_module("tests.kernel.providers.imitations")


@each_model
async def test_a_long_session_keeps_to_the_maker_s_types_and_rules(client_for, model, imitations, api, settings):
    imitation = getattr(imitations, api)()
    script = model.script(imitation)
    conversation = Conversation(client_for("openai", **settings).provider, 100)
    await conversation.hold_it()
    assert (imitation.faults, len(script.heard), imitation.thoughts_returned) == ([], 6, THOUGHTS[api])
    call, answer = conversation.replies[-2:]
    assert (call.calls[0].arguments, answer.text) == ('{"path":"a.txt"}', imitations.ANSWER)
    usage = answer.usage
    assert (usage.prompt, usage.completion, usage.cache_read, usage.cache_write) == (100, 20, 60, 30)


@each_model
async def test_so_does_an_agent_with_the_built_in_tools(rig, model, imitations, api, settings):
    imitation = getattr(imitations, api)()
    rig.configure(**PRICED | settings)
    run = await rig.start(agent({"require_tool": "read_file"}), model.script(imitation))
    assert (imitation.faults, run.ending.answer, len(run.receipts)) == ([], imitations.ANSWER, 2)


@pytest.mark.parametrize(
    "api, wire, spoil",
    [
        ("ChatCompletions", "openai", lambda body: body["messages"][0].update(colour="blue")),
        ("Responses", "responses", lambda body: body["tools"][0].pop("strict")),
        ("Responses", "responses", lambda body: body["input"][0].update(role="tool")),
        ("Messages", "anthropic", lambda body: body["messages"][0]["content"][0].update(cache_control={"type": "x"})),
    ],
)
def test_the_imitations_notice_a_fault_at_any_depth(client_for, imitations, api, wire, spoil):
    body, request_type = client_for(wire).body(), getattr(imitations, api).request_type
    assert imitations.fault_in(body, request_type) is None
    spoil(body)
    assert imitations.fault_in(body, request_type)
