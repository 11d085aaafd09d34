"""A tool's schema in a form that providers accept. One that they dislike fails the whole request.

What a model is shown may be looser than the tool's own schema, which still checks every call.
"""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from runs.kernel.messages import ToolSchema
from runs.kernel.text import Json

_UNIONS = ("anyOf", "oneOf", "allOf")
_NOT_AT_THE_TOP = {*_UNIONS, "enum", "const", "not", "if", "then", "else", "$ref", "$schema"}
_TABLES = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_SCHEMAS = (*_UNIONS, "items", "prefixItems", "additionalProperties", "contains", "not", "if", "then", "else")

_adapted: WeakKeyDictionary[ToolSchema, Json] = WeakKeyDictionary()


def parameters_of(tool: ToolSchema) -> Json:
    if (adapted := _adapted.get(tool)) is None:
        schema = _mended(tool.parameters)
        adapted = _adapted[tool] = _one_object(schema, schema, set())
    return adapted


def _mended(schema: Any) -> Any:
    """At every depth: without older drafts' spellings, and with `items` for each array."""
    if isinstance(schema, list):
        return [_mended(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    mended = {key: _mended_member(key, value) for key, value in schema.items() if not _is_refused(key, value)}
    if isinstance(mended.get("items"), list):
        mended["items"] = {"anyOf": mended["items"]} if mended["items"] else {}
    kinds = mended.get("type")
    is_array = kinds == "array" or (isinstance(kinds, list) and "array" in kinds)
    if is_array and not isinstance(mended.get("items"), dict):
        mended["items"] = {}
    return mended


def _mended_member(key: str, value: Any) -> Any:
    if key in _TABLES and isinstance(value, dict):
        return {name: _mended(member) for name, member in value.items()}
    return _mended(value) if key in _SCHEMAS else value


def _is_refused(key: str, value: object) -> bool:
    if key == "required":
        return not isinstance(value, list)
    if key in ("exclusiveMinimum", "exclusiveMaximum"):
        return isinstance(value, bool)
    return key == "pattern" and "\\p{" in str(value).lower()  # OpenAI compiles it with Python's `re`.


def _one_object(schema: Json, root: Json, followed: set[str]) -> Json:
    """The top must be a plain object, so the properties of its branches are gathered there."""
    properties = dict(schema.get("properties") or {})
    required = list(schema.get("required", ()))
    groups = {union: schema.get(union) or [] for union in _UNIONS} | {"$ref": _referred(schema, root, followed)}
    for union, group in groups.items():
        branches = [_one_object(branch, root, followed) for branch in group if isinstance(branch, dict)]
        for branch in branches:
            _gather(properties, branch["properties"])
        required += _required_by(branches, all_apply=union in ("allOf", "$ref"))
    top = {key: value for key, value in schema.items() if key not in _NOT_AT_THE_TOP}
    top |= {"type": "object", "properties": properties}
    return top | {"required": list(dict.fromkeys(required))} if required else top


def _referred(schema: Json, root: Json, followed: set[str]) -> list[Any]:
    """Each reference is followed once, so that a cycle ends."""
    reference = schema.get("$ref")
    if not isinstance(reference, str) or reference in followed:
        return []
    followed.add(reference)
    found: Any = root
    for key in reference.split("/")[1:]:
        found = found.get(key) if isinstance(found, dict) else None
    return [found]


def _gather(properties: Json, more: Json) -> None:
    for name, rule in more.items():
        known = properties.setdefault(name, rule)
        choices = known["anyOf"] if isinstance(known, dict) and known.keys() == {"anyOf"} else [known]
        if known != rule and rule not in choices:
            properties[name] = {"anyOf": [*choices, rule]}


def _required_by(branches: Sequence[Json], *, all_apply: bool) -> list[str]:
    names = [*branch.get("required", ()) for branch in branches]
    return [name for name in names if all_apply or all(name in branch.get("required", ()) for branch in branches)]
