"""One installed model as an adapter sees it: where it is, its key, and what its server has been found to accept."""

import asyncio
import re
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import urlencode, urlsplit

from runs.kernel.documents.host import Credential, Model
from runs.kernel.documents.keyring import REDACTED, SHORTEST_SECRET
from runs.kernel.documents.presets import PRESETS, Forcing
from runs.kernel.text import Json, clean, encode

QUOTED_CHARACTERS = 500
_FORCING = re.compile(r"tool.?choice|forc\w+ (tool|function)", re.IGNORECASE)
_CACHING = re.compile(r"cache.?(control|point)|prompt.cach", re.IGNORECASE)
_CACHE_KEYS = {preset.cache_key_field for preset in PRESETS.values() if preset.cache_key_field}
# People paste a whole endpoint, or the address that another client wanted.
_PASTED_TAILS = {
    "openai": re.compile(r"(/chat/completions)?/*$"),
    "anthropic": re.compile(r"(/v1)?(/messages)?/*$"),
    "ollama": re.compile(r"(/v1(/chat/completions)?|/api(/chat)?)?/*$"),
}


@dataclass
class LearnedQuirks:
    """How to ask one model. It starts as the preset says, and learns from refusals for the life of the process."""

    forcing: Forcing
    cap_field: str
    keeps_connections: bool
    cache_key_field: str | None
    marks_cache: bool = True
    asks_for_usage: bool = True
    reasoning_off: bool = False
    context_lookup: asyncio.Task[int | None] | None = None

    def adjust(self, sent: Json, complaint: str) -> bool:
        """Learn from a refusal. It goes by what was sent, so that parallel calls learn one lesson once."""
        if "tool_choice" in sent and _FORCING.search(complaint):
            choice = sent["tool_choice"]
            named = isinstance(choice, dict) and choice["type"] != "any"
            self.forcing = min(self.forcing, Forcing.REQUIRED if named else Forcing.NONE)
        elif any(field in sent and field in complaint for field in _CACHE_KEYS):
            self.cache_key_field = None
        elif _CACHING.search(complaint) and b'"cache_control":{' in encode(sent):
            self.marks_cache = False
        elif "stream_options" in sent and "stream_options" in complaint:
            self.asks_for_usage = False
        elif "max_tokens" in sent and "max_completion_tokens" in complaint and "unsupported" in complaint.lower():
            self.cap_field = "max_completion_tokens"
        elif "tools" in sent and "reasoning_effort" not in sent and "reasoning_effort" in complaint:
            self.reasoning_off = True
        else:
            return False
        return True


class Target:
    def __init__(self, model: Model, key: str | None, credential: Credential | None) -> None:
        self.model, self.key, self.credential = model, key, credential
        self.secret = key if key and len(key) >= SHORTEST_SECRET else None
        self.preset = PRESETS[model.provider]
        self.extras: Json = model.params.model_extra or {}
        self.address, self._query = _locate(model.provider, model.base_url)
        self.quirks = _quirks_of(model.provider, model.name, self.address, encode(self.extras))

    def url(self, path: str, query: Json | None = None) -> str:
        if not query:
            return self.address + path + self._query
        return f"{self.url(path)}{'&' if self._query else '?'}{urlencode(query)}"

    def url_at_root(self, path: str) -> str:
        """For a server's own routes, which stand beside /v1."""
        return self.address.removesuffix("/v1") + path + self._query

    def quote(self, echo: str) -> str:
        """A server's words, fit to show: one short line, without the key."""
        if self.secret:
            echo = echo.replace(self.secret, REDACTED).replace(encode(self.secret).decode()[1:-1], REDACTED)
        line = " ".join(echo.split())[:QUOTED_CHARACTERS]
        return "".join(filter(str.isprintable, clean(line)))


@lru_cache(maxsize=1024)
def _locate(provider: str, base_url: str | None) -> tuple[str, str]:
    """The address, and apart from it any query, which is never shown since it may hold a secret."""
    preset = PRESETS[provider]
    parts = urlsplit((base_url or preset.base_url or "").strip())
    path = parts.path.rstrip("/") or urlsplit(preset.base_url or "").path
    path = _PASTED_TAILS[preset.protocol].sub("", path, count=1)
    return f"{parts.scheme}://{parts.netloc}{path}", f"?{parts.query}" if parts.query else ""


@lru_cache(maxsize=1024)
def _quirks_of(provider: str, name: str, address: str, params: bytes) -> LearnedQuirks:
    """One for each model and its params, since those can decide what a server accepts."""
    preset = PRESETS[provider]
    return LearnedQuirks(preset.forcing, preset.cap_field, preset.keeps_connections, preset.cache_key_field)
