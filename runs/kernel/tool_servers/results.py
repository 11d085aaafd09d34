"""A tool's result as text. Binary parts are described, never passed on."""

from mcp import types

from runs.kernel.text import encode
from runs.kernel.tools.base import Output


def output_of(result: types.CallToolResult) -> Output:
    parts = [_text_of(part) for part in result.content]
    has_text = any(isinstance(part, types.TextContent) and part.text for part in result.content)
    # A server that gives both is meant to say the same in each.
    if result.structured_content is not None and not has_text:
        parts.append(encode(result.structured_content).decode())
    text = "\n".join(filter(None, parts))
    if result.is_error:
        return Output(text or "The tool failed, and gave no reason.", ok=False)
    return Output(text)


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
