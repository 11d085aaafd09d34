"""Structured answers: a bundle's schema for them, what a model is told, and the check of what it wrote."""

from collections.abc import Mapping
from typing import Any

from pydantic_core import from_json

from runs.kernel.documents.bundle import OUTPUT_SCHEMA_FILE
from runs.kernel.documents.json_schema import check_schema, check_value
from runs.kernel.documents.manifest import INVALID
from runs.kernel.documents.parsing import Fault, parse_json
from runs.kernel.errors import Refusal
from runs.kernel.text import Json, encode

_FENCE = "```"


def output_schema_in(files: Mapping[str, str]) -> Json | None:
    if OUTPUT_SCHEMA_FILE not in files:
        return None
    try:
        return check_schema(parse_json(files[OUTPUT_SCHEMA_FILE]))
    except Fault as fault:
        raise Refusal(INVALID, f"{OUTPUT_SCHEMA_FILE}: {fault}") from None


def instruction_for(schema: Json) -> str:
    rule = "Reply with one JSON value and nothing else. It must be valid against this JSON Schema:"
    return f"{rule}\n{encode(schema).decode()}"


def value_in(text: str, schema: Json) -> Any:
    """The whole text as JSON, or else what its code fence holds. Raises `Fault`."""
    fenced = text.partition(_FENCE)[2].rpartition(_FENCE)[0]
    problem = ""
    for candidate in filter(None, [text, fenced.removeprefix("json").removeprefix("JSON")]):
        try:
            value = from_json(candidate, allow_inf_nan=False)
        except ValueError as error:
            problem = f" ({error})"
        else:
            return check_value(schema, value)
    raise Fault([], f"it is not JSON{problem}: {text!r:.200}")
