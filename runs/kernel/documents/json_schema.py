"""Checks by JSON Schemas that others wrote. A `$ref` is never fetched, and a `pattern` runs in linear time."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import re2

from runs.kernel.documents.parsing import Fault
from runs.kernel.text import Json, clean

_QUIET = re2.Options()
_QUIET.log_errors = False


@cache
def _validator_class() -> Any:
    # Imported on first use: it takes longer than all else that `validate` loads.
    from jsonschema import Draft202012Validator, ValidationError, validators

    def pattern(_validator: object, regex: str, value: object, _schema: object) -> Iterator[ValidationError]:
        if isinstance(value, str) and not re2.search(regex, clean(value), _QUIET):
            yield ValidationError(f"{value!r} does not match {regex!r}")

    return validators.extend(Draft202012Validator, {"pattern": pattern})  # type: ignore[no-untyped-call]


def check_schema(schema: object) -> Json:
    if not isinstance(schema, dict):
        raise Fault([], "a JSON Schema must be an object")
    validator = _validator_class()
    for error in validator(validator.META_SCHEMA).iter_errors(schema):
        raise Fault(error.absolute_path, f"not a valid JSON Schema: {error.message:.200}")
    return schema


def check_value(schema: Json, value: Any) -> Any:
    """The value, with the defaults of an object's own properties filled in. Raises `Fault`."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    if isinstance(value, dict):
        rules = schema.get("properties", {}).items()
        value = {key: rule["default"] for key, rule in rules if isinstance(rule, dict) and "default" in rule} | value
    try:
        for error in _validator_class()(schema, registry=Registry()).iter_errors(value):
            raise Fault(error.absolute_path, f"{error.message:.300}")
    except (Unresolvable, RecursionError, re2.error) as error:
        raise Fault([], f"its schema cannot be applied: {error!s:.200}") from None
    return value
