"""A tenant's settings for an installed bundle: checked by its config_schema.json, and filled into its prompt."""

import re

from runs.kernel.documents.json_schema import check_schema, check_value
from runs.kernel.documents.manifest import INVALID
from runs.kernel.documents.parsing import Fault, parse_json
from runs.kernel.errors import Refusal
from runs.kernel.text import Json, encode

SCHEMA_FILE = "config_schema.json"
_PLACEHOLDER = re.compile(r"\{\{\s*config\.([\w-]+)\s*\}\}")


def parse_settings_schema(text: str) -> Json:
    try:
        return check_schema(parse_json(text))
    except Fault as fault:
        raise Refusal(INVALID, f"{SCHEMA_FILE}: {fault}") from None


def complete_settings(schema: Json | None, settings: Json) -> Json:
    """The settings with the schema's defaults filled in."""
    try:
        return check_value(schema, settings) if schema else settings
    except Fault as fault:
        raise Refusal("application/config_invalid", str(Fault(["config", *fault.path], fault.problem))) from None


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
