"""What a client's request can cost beyond its bytes and its output cap: each thing is bounded, or else named."""

import hashlib
import re
from collections.abc import Callable
from typing import Any

from runs.kernel.documents.host import Model
from runs.kernel.errors import Refusal
from runs.kernel.gate.prompt_bound import MESSAGE_TOKENS, TEMPLATE_TOKENS, PromptBound
from runs.kernel.gateway.asked import Asked
from runs.kernel.gateway.marks import Counted, Mark
from runs.kernel.messages import Request, Usage
from runs.kernel.text import Json, encode

# Servers scale an image down before they count it, so its tokens have a top that its bytes do not tell.
CLAUDE_IMAGE_TOKENS = 6000
IMAGE_TOKENS = 20_000
LARGE_IMAGE_TOKENS = 50_000  # At its original size, or on gpt-4o-mini, which counts 33 tokens for gpt-4o's one.
PRESET_TOOL_TOKENS = 5000  # A tool that the client runs, but whose description the provider adds.

_ON_THE_SERVER = "it adds content that the provider holds, of unknown size"
_OTHER_RATES = "it is billed at other rates than the model's tariff"
_MORE_WORK = "it lets the provider do work that the output cap does not bound"
_PAID_TOOL = "the provider runs this tool itself, and bills for it"


def _always(value: Any) -> bool:
    return True


def _other_than(*usual: str) -> Callable[[Any], bool]:
    return lambda value: value not in usual


def _says(words: bytes) -> Callable[[Any], bool]:
    return lambda value: re.search(words, encode(value)) is not None


_FIELDS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "service_tier": (_other_than("auto", "default", "flex", "standard_only", "on_demand"), _OTHER_RATES),
    "speed": (_other_than("standard"), _OTHER_RATES),
    "inference_geo": (_other_than("global"), _OTHER_RATES),
    "modalities": (lambda value: value != ["text"], _OTHER_RATES),
    "prompt_cache_options": (_says(rb'"ttl":"(?!30m")'), _OTHER_RATES),
    "reasoning": (_says(rb'"mode":"(?!standard")'), _MORE_WORK),
    "context_management": (_says(b"compact"), _MORE_WORK),
    "best_of": (lambda value: value != 1, _MORE_WORK),
    "n_cmpl": (lambda value: value != 1, _MORE_WORK),
    **dict.fromkeys(("audio", "billing_policy"), (_always, _OTHER_RATES)),
    **dict.fromkeys(("prediction", "background", "compaction"), (_always, _MORE_WORK)),
    **dict.fromkeys(("conversation", "prompt", "thread", "resumption", "cached_content"), (_always, _ON_THE_SERVER)),
    **dict.fromkeys(
        ("web_search_options", "search_parameters", "mcp_servers", "container", "plugins"), (_always, _PAID_TOOL)
    ),
}
_OWN_TOOLS = ("function", "custom")
_PRESET_TOOLS = re.compile(r"(bash|text_editor|memory)_\d+|computer\w*|local_shell|apply_patch")
_PLAIN_BETAS = (
    *("prompt-caching-", "extended-cache-ttl-", "structured-outputs-", "token-efficient-tools-", "token-counting-"),
    *("fine-grained-tool-streaming-", "interleaved-thinking-", "dev-full-thinking-", "thinking-", "effort-"),
    *("output-", "max-tokens-", "model-context-window-exceeded-", "context-management-", "task-budgets-"),
    *("mid-conversation-", "computer-use-", "claude-code-", "advanced-tool-use-", "files-api-", "pdfs-"),
)
_IMAGES = ("image", "image_url", "input_image", "computer_screenshot")
_FETCH_ONLY_IMAGES = ("openai", "azure", "anthropic", "bedrock")  # Others also take a document or a video there.
_CACHE_MARK = re.compile(rb',"cache_control":\{"type":"ephemeral"(?:,"ttl":"\w\w")?\}')  # It moves with each step.
_INLINE_PARTS = ("search_result", "tool_reference", "compaction")


class Bound(PromptBound):
    """For one request. `unbounded` is the refusal that holds while a ceiling or budget is on."""

    def __init__(self, asked: Asked, model: Model, mark: Mark | None) -> None:
        super().__init__()
        self.unbounded: Refusal | None = None
        self.counted: Counted | None = None
        self._asked, self._model, self._mark = asked, model, mark
        self._more_tokens = self._images = 0
        self._weigh_history(asked)
        self._weigh_fields(asked)
        self._weigh_tools(asked.body.get("tools") or [], "tools")
        for path, part in asked.media:
            self._weigh_part(path, part)

    def of(self, request: Request, body_bytes: int) -> int:
        """If the request only adds text to one that the server has counted, that text alone goes by its bytes."""
        by_bytes = super().of(request, body_bytes) + self._more_tokens
        if not (self._mark and (earlier := self._mark.counted)) or self.unbounded:
            return by_bytes
        if earlier.images != self._images or earlier.written != self._fingerprint(earlier.items):
            return by_bytes
        added = self._asked.items[earlier.items :]
        new_tokens = len(encode(added)) + MESSAGE_TOKENS * (len(added) + len(self._asked.added)) + TEMPLATE_TOKENS
        return min(by_bytes, earlier.tokens + self._mark.reasoning + new_tokens)

    def learn(self, request: Request, usage: Usage | None) -> None:
        if usage and usage.prompt and not self._asked.previous_id:
            items = len(self._asked.items)
            self.counted = Counted(items, self._images, self._fingerprint(items), usage.prompt)

    def _fingerprint(self, items: int) -> str:
        """Of the request as it would be with only so many of its messages."""
        body = self._asked.body | {self._asked.items_field: self._asked.items[:items]}
        return hashlib.sha256(_CACHE_MARK.sub(b"", encode([body, self._asked.headers]))).hexdigest()[:20]

    def _cannot(self, path: str, why: str) -> None:
        message = f"{path}: its cost cannot be bounded, since {why}. A ceiling or budget is on, so leave it out."
        self.unbounded = self.unbounded or Refusal("gateway/unbounded", message, 400, key=path)

    def _weigh_history(self, asked: Asked) -> None:
        if self._mark:
            self._more_tokens += self._mark.tokens if asked.previous_id else self._mark.reasoning
        elif asked.previous_id:
            self._cannot("previous_response_id", "that response did not pass through this gateway under this key")

    def _weigh_fields(self, asked: Asked) -> None:
        for name, value in asked.body.items():
            if name in _FIELDS and (value or value == {}):
                applies, why = _FIELDS[name]
                if applies(value):
                    self._cannot(name, why)
        for beta in asked.headers.get("anthropic-beta", "").replace(",", " ").split():
            if not beta.startswith(_PLAIN_BETAS):
                self._cannot("anthropic-beta", f"{beta:.80} may change what the provider bills")

    def _weigh_tools(self, tools: list[Json], path: str) -> None:
        for place, tool in enumerate(tools):
            kind = str(tool.get("type") or "custom")
            if _PRESET_TOOLS.fullmatch(kind) or (kind == "shell" and not _says(b'"type":"container')(tool)):
                self._more_tokens += PRESET_TOOL_TOKENS
            elif kind == "namespace":  # It holds functions and custom tools alone.
                continue
            elif kind not in _OWN_TOOLS:
                self._cannot(f"{path}[{place}] ({kind:.80})", _PAID_TOOL)

    def _weigh_part(self, path: str, part: Json) -> None:
        kind, source = part["type"], part.get("source")
        is_plain_document = kind == "document" and isinstance(source, dict) and source.get("type") == "text"
        if kind in _IMAGES:
            self._weigh_image(f"{path} ({kind})", part)
        elif kind == "reasoning":
            if not (self._mark or part.get("encrypted_content") or part.get("content")):
                self._cannot(f"{path} ({kind})", _ON_THE_SERVER)
        elif is_plain_document:  # Citations number each of its sentences.
            self._more_tokens += len(encode(source)) if part.get("citations") else 0
        elif kind not in _INLINE_PARTS:
            self._cannot(f"{path} ({kind:.80})", "its size does not tell what it will count for")

    def _weigh_image(self, path: str, part: Json) -> None:
        self._images += 1
        about = part.get("source") or part.get("image_url") or {}
        about = about if isinstance(about, dict) else {"url": about}
        url, data = str(about.get("url") or ""), str(about.get("data") or "")
        if url.startswith("data:image/") or (data and str(about.get("media_type")).startswith("image/")):
            self._more_tokens -= max(len(url), len(data))
        elif self._model.provider not in _FETCH_ONLY_IMAGES:
            self._cannot(path, "this server may fetch more than an image from that address; send the image's bytes")
        if self._model.follows_claude and "claude" in self._model.name:
            self._more_tokens += CLAUDE_IMAGE_TOKENS
        elif "4o-mini" in self._model.name or "original" in (part.get("detail"), about.get("detail")):
            self._more_tokens += LARGE_IMAGE_TOKENS
        else:
            self._more_tokens += IMAGE_TOKENS
