import json

import pytest
from anthropic.types import OutputConfigParam
from openai.types.responses import ResponseTextConfigParam
from openai.types.shared_params import ResponseFormatJSONSchema

from runs.kernel.documents.host import parse_host
from runs.kernel.messages import Message, Request, ToolSchema
from runs.kernel.providers.remote import RemoteProvider
from tests.kernel.providers.sdk_types import fault_in
from tests.review.test_structured_answers import COUNT, GOOD, PR_REVIEWER, structured
from tests.support.model_server import failure
from tests.support.rig import host_document

FINDINGS = json.loads(PR_REVIEWER.files["output_schema.json"])
TOOL = ToolSchema("look", "Look.", {"type": "object"})


def body_for(model, schema=FINDINGS, tools=()):
    """Only encoded, and never sent."""
    document = host_document(None, model=model)
    del document["install"]["main"]["base_url"]
    provider = RemoteProvider(parse_host(document).models["main"], "key", None)
    return json.loads(provider.encode(Request([Message("user", "Go.")], 100, tools, answer_schema=schema)))


@pytest.mark.parametrize(
    ("model", "field", "declared", "beside_tools"),
    [
        ("openai:gpt", "text", ResponseTextConfigParam, True),
        ("anthropic:claude", "output_config", OutputConfigParam, True),
        ("llamacpp:qwen", "response_format", ResponseFormatJSONSchema, False),
        ("ollama:qwen", "format", dict[str, object], False),
    ],
)
def test_each_protocol_is_asked_in_its_own_way(model, field, declared, beside_tools):
    asked = body_for(model)[field]
    assert fault_in(asked, declared) is None
    assert json.dumps(asked).count('"additionalProperties": false') == 2
    assert "minimum" not in json.dumps(asked)
    assert (field in body_for(model, tools=[TOOL])) == beside_tools


@pytest.mark.parametrize("schema", [{"type": "array"}, {"type": "object"}, COUNT | {"required": []}])
def test_a_schema_that_strict_mode_would_change_is_left_to_the_prompt(schema):
    assert "text" not in body_for("openai:gpt", schema)


async def test_a_server_that_refuses_the_format_is_asked_again_without(rig, model):
    rig.configure(model="vllm:no-formats")
    script = model.script(failure(400, {"error": {"message": "response_format is not supported"}}), GOOD)
    run = await rig.start(structured({"tools": []}), script)
    assert run.ending.result == {"count": 3}
    assert ["response_format" in heard.body for heard in script.heard] == [True, False]
