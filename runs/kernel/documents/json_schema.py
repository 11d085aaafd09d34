"""Checks by JSON Schemas that others wrote. A `$ref` is never fetched, and no check outlasts what its size allows."""

import time
from contextvars import ContextVar
from functools import cache
from typing import Any

import re2
lazy import attrs
lazy from jsonschema import Draft202012Validator, validators
lazy from referencing import Registry
lazy from referencing.exceptions import Unresolvable

from runs.kernel.documents.parsing import Fault
from runs.kernel.text import Json, encode
lazy from runs.kernel.documents.schema_keywords import KEYWORDS

# Branches that each refer back to their schema can take time that doubles with every level of the value.
CPU_SECONDS = 1.0
CPU_SECONDS_PER_BYTE = 10e-6
_cpu_deadline: ContextVar[float] = ContextVar("cpu_deadline")


@cache
def _validator_class() -> Any:
    def evolve(validator: Any, **changes: Any) -> Any:
        """Each step into a subschema. The library's own would drop these keywords wherever it met a `$schema`."""
        if time.thread_time() > _cpu_deadline.get():
            raise Fault([], "takes too long to check against its schema")
        return attrs.evolve(validator, **changes)

    extended = validators.extend(Draft202012Validator, KEYWORDS)  # type: ignore[no-untyped-call]
    extended.evolve = evolve
    return extended


def _first_error(schema: Json, value: object) -> Any:
    validator = _validator_class()(schema, registry=Registry())
    _cpu_deadline.set(time.thread_time() + CPU_SECONDS + len(encode(value)) * CPU_SECONDS_PER_BYTE)
    return next(validator.iter_errors(value), None)


def check_schema(schema: object) -> Json:
    if not isinstance(schema, dict):
        raise Fault([], "a JSON Schema must be an object")
    if error := _first_error(_validator_class().META_SCHEMA, schema):
        raise Fault(error.absolute_path, f"not a valid JSON Schema: {error.message:.200}")
    return schema


def check_value(schema: Json, value: Any) -> Any:
    """The value, with the defaults of an object's own properties filled in. Raises `Fault`."""
    if isinstance(value, dict):
        rules = schema.get("properties", {}).items()
        value = {key: rule["default"] for key, rule in rules if isinstance(rule, dict) and "default" in rule} | value
    try:
        if error := _first_error(schema, value):
            raise Fault(error.absolute_path, f"{error.message:.300}")
    except (Unresolvable, RecursionError, re2.error) as error:
        raise Fault([], f"its schema cannot be applied: {error!s:.200}") from None
    return value
