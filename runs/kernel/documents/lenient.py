"""A tool's arguments as the model meant them. Models send "3" for 3, a list as JSON text, and null for "left out"."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic_core import from_json

from runs.kernel.text import Json

_TYPE_NAMES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
_DEEPEST = 32


def lenient_reader(schema: Json) -> Callable[[Json], Json]:
    """Only a value of a type that its rule forbids is changed, and only without loss. The result is not validated."""
    return partial(_Rules(schema, [schema]).read, depth=_DEEPEST)


class _Rules:
    """Every rule that may apply at one place in the arguments."""

    def __init__(self, root: Json, rules: list[Any]) -> None:
        self._root = root
        self._rules = _with_branches(root, rules)
        self._types = {*_types_of(rule) for rule in self._rules}
        self._keys = {*rule.get("properties", {}) for rule in self._rules}
        self._inner: dict[str | int | None, _Rules] = {}

    def read(self, value: Any, depth: int) -> Any:
        if not self._rules or not depth:
            return value
        if not self._allows(value):
            value = self._converted(value)
        if isinstance(value, list):
            return [self._item(index).read(item, depth - 1) for index, item in enumerate(value)]
        if isinstance(value, dict):
            given = {key: member for key, member in value.items() if member is not None or self._keeps_null(key)}
            return {key: self._member(key).read(member, depth - 1) for key, member in given.items()}
        return value

    def _allows(self, value: object) -> bool:
        name = _TYPE_NAMES.get(type(value))
        return not self._types or name in self._types or (name == "integer" and "number" in self._types)

    def _converted(self, value: Any) -> Any:
        if type(value) is int and "string" in self._types:
            return str(value)  # Not a fraction: version 1.10 would become "1.1".
        meant = _parsed(value) if isinstance(value, str) else value
        if isinstance(meant, float) and meant.is_integer() and abs(meant) < 2**53 and not self._allows(meant):
            meant = int(meant)
        return meant if self._allows(meant) else value

    def _keeps_null(self, key: str) -> bool:
        """Where null is allowed it may mean something, such as "clear this field"."""
        if key not in self._keys and any(rule.get("additionalProperties") is False for rule in self._rules):
            return False
        return self._member(key)._allows(None)

    def _member(self, key: str) -> _Rules:
        place = key if key in self._keys else None  # All other keys have the same rules.
        if place not in self._inner:
            rules = [rule.get("properties", {}).get(key, rule.get("additionalProperties")) for rule in self._rules]
            self._inner[place] = _Rules(self._root, rules)
        return self._inner[place]

    def _item(self, index: int) -> _Rules:
        # All the items past the fixed places have the same rules.
        index = min(index, max(len(rule.get("prefixItems", ())) for rule in self._rules))
        if index not in self._inner:
            self._inner[index] = _Rules(self._root, [_item_rule(rule, index) for rule in self._rules])
        return self._inner[index]


def _parsed(text: str) -> Any:
    try:
        value = from_json(text.lower() if text in ("True", "False") else text, allow_inf_nan=False)
    except ValueError, TypeError:
        return text
    return text if isinstance(value, float) and math.isinf(value) else value


def _item_rule(rule: Json, index: int) -> object:
    fixed = rule.get("prefixItems", ())
    return fixed[index] if index < len(fixed) else rule.get("items")


def _types_of(rule: Json) -> list[str]:
    if "type" in rule:
        return [rule["type"]] if isinstance(rule["type"], str) else list(rule["type"])
    choices = [rule["const"]] if "const" in rule else rule.get("enum", [])
    return [_TYPE_NAMES[type(choice)] for choice in choices]


def _with_branches(root: Json, rules: list[Any]) -> list[Json]:
    """The rules, and those that they combine or refer to, each once."""
    found: dict[int, Json] = {}
    waiting = list(rules)
    while waiting:
        rule = waiting.pop()
        if isinstance(rule, dict) and id(rule) not in found:
            found[id(rule)] = rule
            waiting += [*rule.get("anyOf", ()), *rule.get("oneOf", ()), *rule.get("allOf", ())]
            if "$ref" in rule:
                waiting.append(_referred_to(root, rule["$ref"]))
    return list(found.values())


def _referred_to(root: Json, reference: str) -> object:
    start, *keys = reference.split("/")
    place: object = root if start == "#" else None
    for key in keys:
        place = place.get(key) if isinstance(place, dict) else None
    return place
