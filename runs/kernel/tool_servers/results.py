"""A tool's result as text. Binary parts are described, never passed on."""

from typing import Any

from mcp import types
from pydantic_core import from_json

from runs.kernel.text import encode
from runs.kernel.tools.base import Output
from runs.kernel.tools.terminal import without_terminal_codes


def output_of(result: types.CallToolResult) -> Output:
    parts = [_text_of(part) for part in result.content]
    if (more := _not_in_parts(result)) is not None:
        parts.append(encode(more).decode())
    text = without_terminal_codes("\n".join(filter(None, parts)))
    if result.is_error:
        return Output(text or "The tool failed, and gave no reason.", ok=False)
    return Output(text)


def _not_in_parts(result: types.CallToolResult) -> Any:
    """The structured content, less what the parts say already. Many servers repeat it, and many only sum it up."""
    structured = result.structured_content
    if structured is None:
        return None
    said = _readings(result.content)
    if structured in said:
        return None
    if not isinstance(structured, dict) or not result.content:
        return structured
    if len(structured) == 1 and next(iter(structured.values())) in said:
        return None  # SDKs wrap a plain value in an object, such as {"result": 3}.
    # Among several members, a number or a flag means nothing without its name.
    repeated = {key for key, value in structured.items() if isinstance(value, str | list | dict) and value in said}
    return {key: value for key, value in structured.items() if key not in repeated} or None


def _readings(content: list[types.ContentBlock]) -> list[Any]:
    """The values that the parts could be spelling out."""
    texts = [part.text for part in content if isinstance(part, types.TextContent) and part.text]
    readings: list[Any] = []
    if content:
        readings.append([part.model_dump(mode="json", by_alias=True, exclude_none=True) for part in content])
    if texts:
        values = [_value_of(text) for text in texts]
        readings += [texts, values, texts[0], values[0], texts[-1], values[-1]]
    return readings


def _value_of(text: str) -> Any:
    try:
        return from_json(text)
    except ValueError, TypeError:
        return text


def _text_of(part: types.ContentBlock) -> str:
    if isinstance(part, types.TextContent):
        return part.text
    if isinstance(part, types.ResourceLink):
        return f"[link to {part.name}: {part.uri}]"
    if not isinstance(part, types.EmbeddedResource):
        return _described(part.type, part.mime_type, part.data)
    if isinstance(part.resource, types.TextResourceContents):
        return f"[resource {part.resource.uri}]\n{part.resource.text}"
    return _described(f"resource {part.resource.uri}", part.resource.mime_type, part.resource.blob)


def _described(what: str, mime_type: str | None, base64: str) -> str:
    return f"[{what}: {mime_type or 'binary'}, {len(base64.rstrip('=')) * 3 // 4} bytes, not shown]"
