"""JSON Schema keywords, in time that grows with the value alone.

jsonschema's own compare every pair of items, search lists of keys, or match with a backtracking engine.
"""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import re2
from jsonschema import ValidationError

from runs.kernel.text import Json, clean

Errors = Iterator[ValidationError]
_QUIET = re2.Options()
_QUIET.log_errors = False


def _matches(regex: str, text: str) -> bool:
    return re2.search(regex, clean(text), _QUIET) is not None


def _pattern(validator: Any, regex: str, value: object, schema: Json) -> Errors:
    if isinstance(value, str) and not _matches(regex, value):
        yield ValidationError(f"{value!r} does not match {regex!r}")


def _unique_items(validator: Any, must_be_unique: bool, value: object, schema: Json) -> Errors:
    if must_be_unique and isinstance(value, list) and len(set(map(_identity, value))) < len(value):
        yield ValidationError(f"{value!r} has non-unique elements")


def _identity(value: object) -> Hashable:
    """Equal for values that JSON holds equal: 1 and 1.0 are, 1 and true are not."""
    if isinstance(value, dict):
        return frozenset((key, _identity(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_identity, value))
    # As text, since numbers can be picked so that their hashes collide.
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)


def _pattern_properties(validator: Any, rules: Json, value: object, schema: Json) -> Errors:
    if isinstance(value, dict):
        for regex, rule in rules.items():
            for key in value:
                if _matches(regex, key):
                    yield from validator.descend(value[key], rule, path=key)


def _additional_properties(validator: Any, rule: object, value: object, schema: Json) -> Errors:
    if isinstance(value, dict):
        others = [key for key in value if not _is_named(key, schema)]
        yield from _check_the_rest(validator, rule, value, others, "Additional properties")


def _is_named(key: str, schema: Json) -> bool:
    if key in schema.get("properties", ()):
        return True
    return any(_matches(regex, key) for regex in schema.get("patternProperties", ()))


def _unevaluated_properties(validator: Any, rule: object, value: object, schema: Json) -> Errors:
    if not isinstance(value, dict):
        return
    others = list(value)
    for _, part in _parts_that_apply(validator.evolve(schema=schema), value):
        if "additionalProperties" in part or (part is not schema and "unevaluatedProperties" in part):
            return
        others = [key for key in others if not _is_named(key, part)]
    yield from _check_the_rest(validator, rule, value, others, "Unevaluated properties")


def _unevaluated_items(validator: Any, rule: object, value: object, schema: Json) -> Errors:
    if not isinstance(value, list):
        return
    others = list(range(len(value)))
    for scoped, part in _parts_that_apply(validator.evolve(schema=schema), value):
        if "items" in part or (part is not schema and "unevaluatedItems" in part):
            return
        others = [index for index in others if index >= len(part.get("prefixItems", ()))]
        if "contains" in part:
            contains = scoped.evolve(schema=part["contains"])
            others = [index for index in others if not contains.is_valid(value[index])]
    yield from _check_the_rest(validator, rule, value, others, "Unevaluated items")


def _parts_that_apply(validator: Any, value: object) -> Iterator[tuple[Any, Json]]:
    """The validator's schema, and each one within it that describes the same value, with a validator in its scope."""
    schema = validator.schema
    if not isinstance(schema, dict):
        return
    yield validator, schema
    for keyword in "$ref", "$dynamicRef":
        if keyword in schema:
            target = validator._resolver.lookup(schema[keyword])  # jsonschema has no public way to follow one.
            yield from _parts_that_apply(validator.evolve(schema=target.contents, _resolver=target.resolver), value)
    for part in _branches(validator, schema, value):
        if (scoped := validator.evolve(schema=part)).is_valid(value):
            yield from _parts_that_apply(scoped, value)


def _branches(validator: Any, schema: Json, value: object) -> Iterator[object]:
    for keyword in "allOf", "anyOf", "oneOf":
        yield from schema.get(keyword, ())
    if "if" in schema:
        yield schema["if"]
        yield schema.get("then" if validator.evolve(schema=schema["if"]).is_valid(value) else "else", True)
    if isinstance(value, dict):
        yield from (part for key, part in schema.get("dependentSchemas", {}).items() if key in value)


def _check_the_rest(validator: Any, rule: object, value: Any, keys: Iterable[str | int], what: str) -> Errors:
    if rule is not False:
        for key in keys:
            yield from validator.descend(value[key], rule, path=key)
    elif names := list(map(repr, keys)):
        verb = "was" if len(names) == 1 else "were"
        yield ValidationError(f"{what} are not allowed ({', '.join(names)} {verb} unexpected)")


KEYWORDS = {
    "pattern": _pattern,
    "uniqueItems": _unique_items,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "unevaluatedProperties": _unevaluated_properties,
    "unevaluatedItems": _unevaluated_items,
}
