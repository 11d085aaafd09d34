"""Checks a call's arguments by the server's input schema. A rule that Planter cannot apply is left to the server."""

from collections.abc import Callable
from typing import Any

from runs.kernel.documents.json_schema import check_schema, check_value
from runs.kernel.documents.lenient import lenient_reader
from runs.kernel.documents.parsing import Fault
from runs.kernel.errors import UnusableCall
from runs.kernel.text import Json

_NAMED_SCHEMAS = ("properties", "$defs", "definitions", "dependentSchemas")
_DATA = ("default", "const", "enum", "examples")


def parser(name: str, schema: Json) -> Callable[[Json], Json]:
    """Raises `Fault` if `schema` is no JSON Schema."""
    rules = check_schema(_portable(schema))
    _drop_false_defaults(rules)

    def parse(args: Json) -> Json:
        try:
            parsed: Json = _checked(rules, args)
        except Fault as fault:
            raise UnusableCall(f"The arguments of {name} are not valid: {fault}. The call was not run.") from None
        return parsed

    return parse


def _checked(rules: Json, args: Json) -> Any:
    """Arguments that are valid as they came are never read in another way."""
    try:
        return check_value(rules, args)
    except Fault:
        return check_value(rules, lenient_reader(rules)(args))


def _portable(schema: Any) -> Any:
    """A copy in the 2020-12 dialect, less the patterns that could not be matched in linear time."""
    if isinstance(schema, list):
        return [_portable(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    rules = {key: _portable_rule(key, rule) for key, rule in schema.items() if key != "$schema"}
    if isinstance(rules.get("items"), list):
        rules["prefixItems"], rules["items"] = rules["items"], rules.pop("additionalItems", True)
    for key in ("exclusiveMinimum", "exclusiveMaximum", "required"):
        if isinstance(rules.get(key), bool):
            del rules[key]
    if rules.pop("patternProperties", None):
        rules |= {"additionalProperties": True}
    if "pattern" in rules and not _is_linear(rules["pattern"]):
        del rules["pattern"]
    return rules


def _portable_rule(key: str, rule: Any) -> Any:
    if key in _NAMED_SCHEMAS and isinstance(rule, dict):
        return {name: _portable(each) for name, each in rule.items()}
    return rule if key in _DATA else _portable(rule)


def _is_linear(pattern: object) -> bool:
    # The pattern or its negation accepts any text, unless it cannot be applied at all.
    rule = {"pattern": pattern}
    return isinstance(pattern, str) and _accepts({"anyOf": [rule, {"not": rule}]}, "")


def _drop_false_defaults(rules: Json) -> None:
    """Servers often give an optional string the default null. Filled in, it would spoil a sound call."""
    definitions = {key: rules[key] for key in ("$defs", "definitions") if key in rules}
    for name, rule in rules.get("properties", {}).items():
        has_default = isinstance(rule, dict) and "default" in rule
        if has_default and not _accepts(definitions | {"properties": {name: rule}}, {}):
            del rule["default"]


def _accepts(schema: Json, value: object) -> bool:
    try:
        check_value(schema, value)
    except Fault:
        return False
    return True


check_schema({})  # Loads the validator with this module, off the event loop.
