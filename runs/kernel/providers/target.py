"""One installed model as an adapter sees it: where it is, its key, and what its server has been found to accept."""

from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import urlencode, urlsplit

from runs.kernel.documents.host import Credential, Model
from runs.kernel.documents.keyring import REDACTED, is_secret
from runs.kernel.documents.presets import PRESETS, Protocol
from runs.kernel.providers.addresses import locate
from runs.kernel.providers.quirks import LearnedQuirks
from runs.kernel.text import Json, clean, encode

QUOTED_CHARACTERS = 500
# Params that the Responses API has no word for.
_CHAT_PARAMS = frozenset(
    {"audio", "frequency_penalty", "logit_bias", "logprobs", "modalities", "prediction", "presence_penalty"}
    | {"response_format", "seed", "stop", "web_search_options"}
)


class Target:
    def __init__(
        self, model: Model, key: str | None, credential: Credential | None, secrets: Mapping[str, str] | None = None
    ) -> None:
        """`credential` says where `key` came from, for hints. `secrets` has those that the model's headers name."""
        self.model = model
        self.key = key
        self.credential = credential
        self.secrets = secrets or {}
        self.secret = key if key and is_secret(key) else None
        self.preset = PRESETS[model.provider]
        self.extras: Json = model.params.model_extra or {}
        protocol = self._first_protocol()
        self.address, self._query = locate(model.provider, protocol, model.base_url)
        self.may_fall_back = protocol == "responses" and model.protocol is None
        self.quirks = _quirks_of(model.model, self.address, encode(self.extras), protocol, self.may_fall_back)

    def url(self, path: str, query: Json | None = None) -> str:
        if not query:
            return self.address + path + self._query
        return f"{self.url(path)}{'&' if self._query else '?'}{urlencode(query)}"

    def url_at_root(self, path: str) -> str:
        """For a server's own routes, which stand beside /v1."""
        return self.address.removesuffix("/v1") + path + self._query

    def quote(self, echo: str) -> str:
        """A server's words, fit to show: one short line, without the key."""
        for secret in filter(is_secret, [self.key or "", *self.secrets.values()]):
            echo = echo.replace(secret, REDACTED).replace(encode(secret).decode()[1:-1], REDACTED)
        line = " ".join(echo.split())[:QUOTED_CHARACTERS]
        return "".join(filter(str.isprintable, clean(line)))

    def _first_protocol(self) -> Protocol:
        model = self.model
        if model.protocol or model.native_protocol != "responses":
            return model.protocol or model.native_protocol
        # Azure's portal shows that route for every deployment, so there it says nothing.
        names_chat = model.provider != "azure" and "/chat/completions" in urlsplit(model.base_url or "").path
        return "chat_completions" if names_chat or _CHAT_PARAMS & self.extras.keys() else "responses"


@lru_cache(maxsize=1024)
def _quirks_of(model: str, address: str, params: bytes, protocol: Protocol, may_switch: bool) -> LearnedQuirks:
    """One for each model and its params, since those can decide what a server accepts."""
    provider = model.partition(":")[0]
    preset = PRESETS[provider]
    return LearnedQuirks(
        protocol=protocol,
        forcing=preset.forcing,
        cap_field=preset.cap_field,
        keeps_connections=preset.keeps_connections,
        cache_key_field=preset.cache_key_field,
        needs_reasoning=provider == "deepseek",
        may_switch=may_switch,
        is_unknown_server=provider == "openai" and address != preset.base_url,
    )
