"""Input schemas as servers really write them."""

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
        ({"type": "array", "items": [{"type": "string"}, {"type": "integer"}]}, ["a", 1], [1, "a"]),
        ({"type": "string", "pattern": "^[a-z]+$"}, "abc", "ABC"),
        ({"type": "string", "pattern": "^(?!\\.)[a-z.]+$"}, "a.b", 7),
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
