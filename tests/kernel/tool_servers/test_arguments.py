"""Input schemas as servers really write them."""

import json

import pytest

from runs.kernel.documents.parsing import Fault
from runs.kernel.errors import UnusableCall
from runs.kernel.tool_servers.arguments import parser


def parser_of(**properties):
    draft_7 = "http://json-schema.org/draft-07/schema#"
    return parser("find", {"$schema": draft_7, "type": "object", "properties": properties})


def test_a_default_is_filled_in_unless_it_breaks_its_own_rule():
    parse = parser_of(page={"type": "integer", "default": 1}, branch={"type": "string", "default": None})
    assert parse({}) == {"page": 1}


@pytest.mark.parametrize(
    "rule, good, bad",
    [
        ({"type": "array", "items": [{"type": "string"}, {"type": "integer"}]}, ["a", 1], ["a", "b"]),
        ({"type": "string", "pattern": "^[a-z]+$"}, "abc", "ABC"),
        ({"type": "string", "pattern": "^(?!\\.)[a-z.]+$"}, "a.b", [7]),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, 1, -1),
        ({"type": "object", "patternProperties": {"^(a+)+$": {}}, "additionalProperties": False}, {"aa": 1}, 7),
    ],
)
def test_older_dialects_and_patterns_still_check_what_they_can(rule, good, bad):
    parse = parser_of(pattern=rule)
    assert parse({"pattern": good}) == {"pattern": good}
    with pytest.raises(UnusableCall, match="arguments of find are not valid: pattern"):
        parse({"pattern": bad})


def test_what_is_no_schema_is_refused():
    with pytest.raises(Fault, match="not a valid JSON Schema"):
        parser_of(page={"type": "whole"})


TAGS = {"type": "array", "items": {"type": "string"}}
PAGE = {"type": "object", "properties": {"size": {"type": "integer"}, "after": {"type": "string"}}}


@pytest.mark.parametrize(
    "rule, sent, meant",
    [
        ({"type": "integer"}, " 3", 3),
        ({"type": "integer"}, "3.0", 3),
        ({"type": "number"}, "-0.5", -0.5),
        ({"type": "boolean"}, "False", False),
        ({"type": "string"}, 1234, "1234"),
        ({"enum": [10, 20]}, "20", 20),
        (TAGS, '["a", 2]', ["a", "2"]),
        (PAGE, '{"size": "5", "after": null}', {"size": 5}),
        ({"type": "array", "items": PAGE}, ['{"size": 1}', {"size": "2"}], [{"size": 1}, {"size": 2}]),
        ({"anyOf": [TAGS, {"type": "null"}]}, "[]", []),
        ({"type": "array", "items": [{"type": "string"}, {"type": "integer"}]}, [1, "1"], ["1", 1]),
        ({"type": "object", "additionalProperties": {"type": "integer"}}, {"a": "1"}, {"a": 1}),
    ],
)
def test_a_value_of_the_wrong_type_is_taken_as_it_was_meant(rule, sent, meant):
    parsed = parser_of(value=rule)({"value": sent})
    assert json.dumps(parsed) == json.dumps({"value": meant})


def test_what_its_rule_allows_is_kept_beside_what_is_converted():
    text, nullable = {"type": "string"}, {"type": ["string", "null"]}
    parse = parser_of(n={"type": "integer"}, text=text, either={"anyOf": [TAGS, text]}, clear=nullable, free={})
    kept = {"text": "[1]", "either": '["a"]', "clear": None, "free": "2"}
    assert parse(kept | {"n": "1"}) == kept | {"n": 1}


def test_null_leaves_an_argument_out_so_its_default_or_its_need_applies():
    properties = {"query": {"type": "string"}, "size": {"type": "integer", "default": 20}}
    parse = parser("find", {"properties": properties, "required": ["query"], "additionalProperties": False})
    assert parse({"query": "tea", "size": None, "invented": None}) == {"query": "tea", "size": 20}
    with pytest.raises(UnusableCall, match="'query' is a required property"):
        parse({"query": None})


def test_references_are_followed_even_in_a_circle():
    node = {"type": "object", "properties": {"size": {"type": "integer"}, "next": {"$ref": "#/$defs/node"}}}
    parse = parser("walk", {"$defs": {"node": node}, "allOf": [{"$ref": "#/$defs/node"}]})
    assert parse({"next": '{"next": {"size": "2"}}'}) == {"next": {"next": {"size": 2}}}


@pytest.mark.parametrize(
    "rule, sent",
    [
        ({"type": "integer"}, "3.5"),
        ({"type": "integer"}, "true"),
        ({"type": "integer", "maximum": 5}, "6"),
        ({"type": "number"}, "NaN"),
        ({"type": "number"}, "1e999"),
        ({"type": "string"}, 1.10),
        ({"type": "string"}, True),
        (TAGS, "red, blue"),
        (TAGS, '["\\ud800"]'),
        pytest.param(TAGS, "[" * 100_000, id="deep"),
    ],
)
def test_what_would_be_a_guess_or_breaks_the_rule_is_still_refused(rule, sent):
    with pytest.raises(UnusableCall, match="value"):
        parser_of(value=rule)({"value": sent})
