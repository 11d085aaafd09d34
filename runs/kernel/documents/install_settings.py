"""A tenant's settings for an installed bundle: checked by its config_schema.json, and filled into its prompt."""

import math
import re
from collections.abc import Iterator

from runs.kernel.documents.json_schema import check_schema, check_value
from runs.kernel.documents.manifest import INVALID
from runs.kernel.documents.parsing import Fault, parse_json
from runs.kernel.errors import Refusal
from runs.kernel.text import Json, clean, encode

SCHEMA_FILE = "config_schema.json"
MOST_SETTINGS_BYTES = 65_536
MOST_SETTINGS_DEPTH = 32
_TOO_DEEP = Fault([], f"is nested more than {MOST_SETTINGS_DEPTH} deep")
_PLACEHOLDER = re.compile(r"\{\{\s*config\.([\w-]+)\s*\}\}")


def parse_settings_schema(text: str) -> Json:
    try:
        return check_schema(parse_json(text))
    except Fault as fault:
        raise Refusal(INVALID, f"{SCHEMA_FILE}: {fault}") from None


def check_settings(prompt: str, schema: Json | None, settings: Json) -> None:
    """For settings that are about to be stored. The schema sees only what is small enough to check quickly."""
    try:
        size = len(encode(settings))
    except RecursionError:
        raise _invalid(_TOO_DEEP) from None
    if size > MOST_SETTINGS_BYTES:
        raise _invalid(Fault([], f"takes {size:,} bytes as JSON, and may take at most {MOST_SETTINGS_BYTES:,}"))
    for fault in _unstorable(settings, ()):
        raise _invalid(fault)
    fill_prompt(prompt, schema, settings)


def _unstorable(value: object, path: tuple[object, ...]) -> Iterator[Fault]:
    if len(path) > MOST_SETTINGS_DEPTH:
        yield _TOO_DEEP
    elif isinstance(value, str) and clean(value) != value:
        yield Fault(path, "holds a NUL character or half of a surrogate pair")
    elif isinstance(value, float) and not math.isfinite(value):
        yield Fault(path, "must be a finite number")
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _unstorable(key, path)
            yield from _unstorable(item, (*path, key))


def _invalid(fault: Fault) -> Refusal:
    return Refusal("application/config_invalid", str(Fault(["config", *fault.path], fault.problem)))


def complete_settings(schema: Json | None, settings: Json) -> Json:
    """The settings with the schema's defaults filled in."""
    try:
        return check_value(schema, settings) if schema else settings
    except Fault as fault:
        raise _invalid(fault) from None


def placeholders(prompt: str) -> list[str]:
    return list(dict.fromkeys(_PLACEHOLDER.findall(prompt)))


def fill_prompt(prompt: str, schema: Json | None, settings: Json) -> str:
    settings = complete_settings(schema, settings)
    optional = (schema or {}).get("properties", {})

    def value_of(match: re.Match[str]) -> str:
        if (key := match[1]) not in settings and key not in optional:
            raise Refusal("application/config_invalid", f"config.{key}: prompt.md uses it, but it is not set")
        value = settings.get(key, "")
        return value if isinstance(value, str) else encode(value).decode()

    return _PLACEHOLDER.sub(value_of, prompt)
