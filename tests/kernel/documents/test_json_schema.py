import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from runs.kernel.documents import json_schema
from runs.kernel.documents.json_schema import check_schema, check_value
from runs.kernel.documents.parsing import Fault

KEYS = st.sampled_from(["a", "b", "ab"])
VALUES = st.recursive(
    st.sampled_from([0, 1, 1.0, "1", "a", None]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=5,
)
DIALECT = "https://json-schema.org/draft/2020-12/schema"
MANY = 20_000


def rules(inner):
    single = ["additionalProperties", "unevaluatedProperties", "unevaluatedItems", "contains", "if", "then", "else"]
    keywords = dict.fromkeys(single, inner)
    keywords |= dict.fromkeys(["allOf", "anyOf", "prefixItems"], st.lists(inner, min_size=1, max_size=2))
    keywords |= dict.fromkeys(["properties", "patternProperties", "dependentSchemas"], st.dictionaries(KEYS, inner))
    keywords["uniqueItems"] = st.just(True)
    entries = st.one_of(st.tuples(st.just(keyword), rule) for keyword, rule in keywords.items())
    return st.lists(entries, min_size=1, max_size=4).map(dict)


def accepts(schema, value):
    try:
        check_value(schema, value)
    except Fault as fault:
        assert "too long" not in str(fault)
        return False
    return True


@settings(max_examples=200)
@given(rules(st.recursive(st.sampled_from([True, False, {"type": "string"}]), rules, max_leaves=3)), st.lists(VALUES))
def test_the_verdicts_are_those_of_the_library(schema, values):
    for value in values:
        assert accepts(schema, value) == Draft202012Validator(schema).is_valid(value)


def test_items_are_equal_as_json_has_it():
    unique = {"uniqueItems": True}
    assert accepts(unique, [1, True, "1", [1], [True], {}, [], {"a": 0}, {"a": False}])
    assert not accepts(unique, [{"a": [1], "b": 2}, {"b": 2, "a": [1.0]}])


def test_a_reference_counts_as_evaluating():
    schema = {"$ref": "#/$defs/a", "$defs": {"a": {"properties": {"a": True}}}, "unevaluatedProperties": False}
    assert accepts(schema, {"a": 1}) and not accepts(schema, {"b": 1})


@pytest.mark.parametrize(
    "rule, value, verdict",
    [
        ({"uniqueItems": True}, [{"n": n} for n in range(MANY)], True),
        ({"contains": True, "unevaluatedItems": False}, [0] * MANY, True),
        ({"patternProperties": {"k": True}, "unevaluatedProperties": False}, {f"k{n}": 0 for n in range(MANY)}, True),
        ({"patternProperties": {"^(a+)+$": True}, "additionalProperties": False}, {"a" * 60 + "!": 0}, False),
        ({"pattern": "^(a+)+$"}, "a" * 60 + "!", False),
    ],
    ids=["uniqueItems", "unevaluatedItems", "unevaluatedProperties", "patternProperties", "pattern"],
)
def test_large_or_awkward_values_get_a_verdict_even_under_a_dialect_s_name(rule, value, verdict):
    assert accepts(check_schema({"allOf": [rule | {"$schema": DIALECT}]}), value) is verdict


def test_a_check_that_doubles_with_each_level_is_given_up(monkeypatch):
    monkeypatch.setattr(json_schema, "CPU_SECONDS", 0.05)
    value = 0
    for _ in range(40):
        value = [value]
    with pytest.raises(Fault, match="takes too long"):
        check_value({"anyOf": [{"type": "array", "items": {"$ref": "#"}}] * 2}, value)
