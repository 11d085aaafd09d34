import copy

import pytest
from jsonschema import Draft202012Validator

from runs.kernel.messages import ToolSchema
from runs.kernel.providers.schemas import parameters_of

TEXT, NUMBER = {"type": "string"}, {"type": "number"}
BY_ID = {"properties": {"kind": {"const": "id"}, "id": NUMBER}, "required": ["kind", "id"]}
BY_NAME = {"properties": {"kind": {"const": "name"}, "name": TEXT}, "required": ["kind", "name"]}
EITHER = {"kind": {"anyOf": [{"const": "id"}, {"const": "name"}]}, "id": NUMBER, "name": TEXT}
ANY_ARRAY = {"type": "array", "items": {}}
CASES = {
    "nothing": ({}, {"properties": {}}),
    "a choice at the top": ({"oneOf": [BY_ID, BY_NAME]}, {"properties": EITHER, "required": ["kind"]}),
    "all of several": ({"allOf": [BY_ID, {"required": ["id"]}], "not": {}}, BY_ID),
    "a reference at the top": (
        {"$ref": "#/$defs/a", "$defs": {"a": BY_ID}},
        BY_ID | {"$defs": {"a": BY_ID}},
    ),
    "a reference to itself": ({"anyOf": [{"$ref": "#"}, {"$ref": "#/nowhere"}]}, {"properties": {}}),
    "arrays without items": (
        {"properties": {"a": {"anyOf": [{"type": "array"}]}, "b": {"type": "array", "items": {"type": ["array"]}}}},
        {
            "properties": {
                "a": {"anyOf": [ANY_ARRAY]},
                "b": {"type": "array", "items": {"type": ["array"], "items": {}}},
            }
        },
    ),
    "older drafts": (
        {"properties": {"a": {"items": [TEXT, NUMBER], "required": True, "exclusiveMinimum": True}}, "required": None},
        {"properties": {"a": {"items": {"anyOf": [TEXT, NUMBER]}}}},
    ),
    "a Unicode class": ({"properties": {"a": TEXT | {"pattern": r"\p{L}+"}}}, {"properties": {"a": TEXT}}),
    "data that looks like a schema": (
        {"properties": {"required": TEXT, "a": {"default": {"type": "array"}}}},
        {"properties": {"required": TEXT, "a": {"default": {"type": "array"}}}},
    ),
}


@pytest.mark.parametrize("schema, shown", CASES.values(), ids=CASES)
def test_a_schema_is_adapted_and_the_original_is_left_to_check_calls(schema, shown):
    tool = ToolSchema("lookup", "", copy.deepcopy(schema))
    assert parameters_of(tool) == {"type": "object"} | shown
    assert tool.parameters == schema
    Draft202012Validator.check_schema(parameters_of(tool))


def test_every_protocol_sends_the_adapted_schema(client):
    assert "oneOf" not in str(client.body(tools=[ToolSchema("lookup", "", {"oneOf": [BY_ID, BY_NAME]})]))
