"""A provider's own structured output. It only saves retries: Planter checks each answer against the whole schema."""

from typing import Any

from runs.kernel.messages import Request
from runs.kernel.providers.target import Target
from runs.kernel.text import Json

# With the others, a format may keep the model from calling tools, or fail the request.
_BESIDE_TOOLS = ("openai", "anthropic")
_WITHOUT_FORMATS = ("deepseek", "bedrock", "openai-compat")
_KEPT = ("type", "description", "enum", "const")
_NOT_PORTABLE = frozenset(
    {"$ref", "$dynamicRef", "allOf", "oneOf", "not", "if", "prefixItems", "patternProperties", "dependentSchemas"}
)


class _NotPortable(Exception):
    pass


def schema_to_send(target: Target, request: Request) -> Json | None:
    """The answer's schema in the strict form that all providers take, if it has one and this model may get it."""
    schema, provider = request.answer_schema, target.model.provider
    if not schema or schema.get("type") != "object" or provider in _WITHOUT_FORMATS or not target.quirks.takes_format:
        return None
    is_the_maker_s = provider == "azure" or (provider in _BESIDE_TOOLS and target.model.base_url is None)
    if request.tools and not is_the_maker_s:
        return None
    try:
        return _strict(schema)
    except _NotPortable, RecursionError:
        return None


def named(schema: Json) -> Json:
    """As both of OpenAI's protocols take it."""
    return {"name": "answer", "strict": True, "schema": schema}


def _strict(schema: Any) -> Json:
    """Without bounds and patterns. An object must name all its properties, and require them."""
    if not isinstance(schema, dict) or not _NOT_PORTABLE.isdisjoint(schema) or not schema.keys() & {"type", "anyOf"}:
        raise _NotPortable
    strict = {key: schema[key] for key in _KEPT if key in schema}
    if "anyOf" in schema:
        strict["anyOf"] = [_strict(branch) for branch in schema["anyOf"]]
    kinds = schema.get("type", ())
    if "array" in kinds:
        strict["items"] = _strict(schema.get("items"))
    if "object" in kinds:
        properties = schema.get("properties")
        if not properties or properties.keys() != set(schema.get("required", ())) or schema.get("additionalProperties"):
            raise _NotPortable
        strict["properties"] = {name: _strict(rule) for name, rule in properties.items()}
        strict |= {"required": list(properties), "additionalProperties": False}
    return strict
