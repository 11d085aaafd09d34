"""The shape of the host document, with the checks that concern one table alone."""

import re
from datetime import datetime
from functools import cached_property
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    ConfigDict,
    Discriminator,
    Field,
    JsonValue,
    SerializerFunctionWrapHandler,
    Tag,
    model_serializer,
    model_validator,
)

from runs.kernel.documents.limits_table import Ceilings
from runs.kernel.documents.parsing import (
    Fault,
    Name,
    Section,
    ToolName,
    reject_repeats,
)
from runs.kernel.documents.presets import OLLAMA_CONTEXT_TOKENS, PRESETS, Protocol
from runs.kernel.limits.catalog import CATALOG
from runs.kernel.text import Json, suggestion

# Planter sets these in each request; a model's `params` could otherwise undo a guardrail or a reservation.
RESERVED_PARAMS = frozenset(
    {"model", "messages", "system", "tools", "tool_choice", "stream", "stream_options", "n", "best_of"}
    | {"max_completion_tokens", "max_output_tokens", "num_predict", "n_predict", "options", "truncate", "shift"}
)

RESERVED_HEADERS = frozenset(
    {"host", "content-length", "content-type", "transfer-encoding", "connection", "accept-encoding"}
)
HEADER_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$"
TIME_OF_DAY = r"^([01][0-9]|2[0-3]):[0-5][0-9]$"

_TIMEOUT = CATALOG["llm_request_timeout_ms"]


def _web_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or not url.isprintable():
        raise ValueError("must be an address that starts with http:// or https://")
    if parts.username is not None:
        raise ValueError("must hold no user name or password; use a credential")
    return url


def _matching(pattern: str, rule: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(rule)
        return text

    return AfterValidator(check)


def _tagged_by(key: str, *tags: str) -> Discriminator:
    def tag_of(value: Any) -> str:
        return f"<{value.get(key) if isinstance(value, dict) else getattr(value, key, None)}>"

    message = f"needs {key} set to exactly {' or '.join(map(repr, tags))}, in lower case and with no spaces"
    return Discriminator(tag_of, custom_error_type="unknown_kind", custom_error_message=message)


def _is_blank(value: object) -> bool:
    """An optional key is left out of a dump while it is blank, so that it is no part of a run's identity."""
    return not value


Url = Annotated[str, AfterValidator(_web_address)]
HeaderText = Annotated[str, _matching(r"[ -~]*", "must be one line of ASCII text")]
TimeOfDay = Annotated[
    str, _matching(TIME_OF_DAY, "must be a time such as 04:30"), Field(json_schema_extra={"pattern": TIME_OF_DAY})
]
Price = Annotated[float, Field(ge=0, le=1_000_000)]


class Credential(Section):
    env: str | None = Field(None, min_length=1, description="The variable that holds it.")
    file: str | None = Field(None, min_length=1, description="The file that holds it.")
    literal: str | None = Field(None, min_length=1, repr=False, description="The secret itself; stored encrypted.")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if [self.env, self.file, self.literal].count(None) != 2:
            raise ValueError("needs exactly one of env, file and literal")
        return self


class Rates(Section):
    input_per_million: Price
    output_per_million: Price
    cached_input_per_million: Price | None = None
    cache_write_per_million: Price | None = None


class Tier(Rates):
    """Other prices, for short prompts or for some hours of the day."""

    up_to_prompt_tokens: int | None = Field(None, ge=1)
    from_utc: TimeOfDay | None = None
    until_utc: TimeOfDay | None = None

    def applies(self, prompt_tokens: int, now: datetime) -> bool:
        if self.up_to_prompt_tokens and prompt_tokens > self.up_to_prompt_tokens:
            return False
        if not (self.from_utc and self.until_utc):
            return True
        clock = f"{now:%H:%M}"
        if self.from_utc < self.until_utc:
            return self.from_utc <= clock < self.until_utc
        return clock >= self.from_utc or clock < self.until_utc

    @model_validator(mode="after")
    def _has_a_condition(self) -> Self:
        if (self.from_utc is None) != (self.until_utc is None):
            raise ValueError("needs both from_utc and until_utc, or neither")
        if not (self.up_to_prompt_tokens or self.from_utc):
            raise ValueError("needs up_to_prompt_tokens, or from_utc and until_utc")
        return self

    @model_serializer(mode="wrap")
    def _without_blanks(self, dump: SerializerFunctionWrapHandler) -> Json:
        return {key: value for key, value in dump(self).items() if value is not None}


class Tariff(Rates):
    """Prices in USD per million tokens, which is microUSD per token."""

    currency: Literal["USD"]
    tiers: list[Tier] = Field(
        [], max_length=24, exclude_if=_is_blank, description="A call is charged at the first that applies to it."
    )

    def __hash__(self) -> int:
        return hash((self.input_per_million, self.output_per_million, len(self.tiers)))


class UsageGuarantees(Section):
    tokens: bool = False
    cost_currency: Literal["USD"] | None = None


class ModelCeilings(Section):
    request_timeout_ms: int = Field(120_000, ge=_TIMEOUT.minimum, le=_TIMEOUT.maximum)


class Params(Section):
    """Sent with each request. Keys other than these two pass through to the server as they are."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, JsonValue]

    max_tokens: int | None = Field(None, ge=1)
    num_ctx: int | None = Field(None, ge=1, description="The context size, in tokens. Sent to Ollama alone.")

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        for key in RESERVED_PARAMS.intersection(data if isinstance(data, dict) else ()):
            raise Fault([key], "is set by Planter; for the output cap, use max_tokens")
        return data


class FromCredential(Section):
    credential: Name


class SecretHeader(FromCredential):
    prefix: HeaderText = Field("", description='What goes before the secret, such as "Bearer ".')


Header = Annotated[
    Annotated[HeaderText, Tag("<text>")] | Annotated[SecretHeader, Tag("<credential>")],
    Discriminator(lambda value: "<credential>" if isinstance(value, dict | SecretHeader) else "<text>"),
]


class Model(Section):
    source: Literal["llm"]
    model: str = Field(description="provider:name", max_length=300)
    base_url: Url | None = None
    credential: Name | None = None
    headers: dict[str, Header] = Field(
        {}, exclude_if=_is_blank, description="Sent with each request: plain values, or credentials by name."
    )
    protocol: Literal["responses", "chat_completions"] | None = Field(
        None, exclude_if=_is_blank, description="Which of OpenAI's two APIs to use. Without this, the provider's usual."
    )
    default: bool = False
    stated_context: int | None = Field(
        None,
        alias="context_tokens",
        ge=1,
        exclude_if=_is_blank,
        description="The context's size, in tokens. Without this, the price list's or the server's figure.",
    )
    params: Params = Field(default_factory=Params)
    ceilings: ModelCeilings = Field(default_factory=ModelCeilings)
    usage_guarantees: UsageGuarantees = Field(default_factory=UsageGuarantees)
    reservation_tariff: Tariff | None = None
    tenants: list[Name] | None = Field(None, description="Who may use it. Without this, every tenant.")
    playground: bool = Field(False, description="Whether visitors who are not signed in may use it.")

    @cached_property
    def provider(self) -> str:
        return self.model.partition(":")[0]

    @cached_property
    def name(self) -> str:
        return self.model.partition(":")[2]

    @cached_property
    def follows_claude(self) -> bool:
        """Whether Claude's rules hold: it caches only what is marked, and its thinking is bound to the prompt."""
        return self.native_protocol == "messages" or (self.provider == "openrouter" and "anthropic/" in self.name)

    @cached_property
    def native_protocol(self) -> Protocol:
        if self.provider == "bedrock" and "anthropic." in self.name:
            return "messages"
        return PRESETS[self.provider].protocol if self.provider in PRESETS else "chat_completions"

    @property
    def credentials(self) -> list[str]:
        """The names of all that it uses: its key's, and its headers'."""
        named = [header.credential for header in self.headers.values() if isinstance(header, SecretHeader)]
        return [self.credential, *named] if self.credential else named

    @property
    def context_tokens(self) -> int | None:
        """The context's size, where the host document settles it."""
        stated = [size for size in (self.stated_context, self.params.num_ctx) if size]
        return min(stated, default=OLLAMA_CONTEXT_TOKENS if self.provider == "ollama" else None)

    @model_validator(mode="after")
    def _names_a_provider(self) -> Self:
        if not self.name:
            raise Fault(["model"], "must be provider:name, such as openai:gpt-6-luna")
        if self.provider not in PRESETS:
            known = suggestion(self.provider, PRESETS) or f" (known: {', '.join(PRESETS)})"
            raise Fault(["model"], f"unknown provider {self.provider}{known}")
        if not (self.base_url or PRESETS[self.provider].base_url):
            example = PRESETS[self.provider].address_example
            raise Fault(["base_url"], f"is required for {self.provider}" + (f", such as {example}" if example else ""))
        if self.protocol and self.native_protocol not in ("responses", "chat_completions"):
            raise Fault(["protocol"], "is only for a model that is served in one of OpenAI's protocols")
        return self

    @model_validator(mode="after")
    def _has_sendable_headers(self) -> Self:
        for name in self.headers:
            if not re.fullmatch(HEADER_NAME, name):
                raise Fault(["headers"], "has a name with more than letters, digits, dots, dashes and underscores")
            if name.lower() in RESERVED_HEADERS:
                raise Fault(["headers", name], "is set by Planter")
        reject_repeats(["headers"], (name.lower() for name in self.headers))
        return self


class StdioTransport(Section):
    type: Literal["stdio"]
    command: str = Field(min_length=1)
    args: list[str] = []
    cwd: str | None = None
    env: dict[str, Annotated[str, Tag("<text>")] | Annotated[FromCredential, Tag("<credential>")]] = Field(
        {}, description="The server's environment: plain values, or credentials by name."
    )

    @property
    def credentials(self) -> list[str]:
        return [value.credential for value in self.env.values() if isinstance(value, FromCredential)]


class HttpTransport(Section):
    type: Literal["http", "streamable_http"]
    url: Url
    credential: Name | None = Field(None, description="Sent as a bearer token.")

    @property
    def credentials(self) -> list[str]:
        return [self.credential] if self.credential else []


class MappedTool(Section):
    name: ToolName | None = Field(None, alias="as", description="The name that bundles use. Default: its own.")
    effect: Literal["read", "write"]
    approve: bool = Field(False, exclude_if=_is_blank, description="A person must allow each call.")


class ToolServer(Section):
    source: Literal["mcp"]
    transport: Annotated[
        Annotated[StdioTransport, Tag("<stdio>")]
        | Annotated[HttpTransport, Tag("<http>")]
        | Annotated[HttpTransport, Tag("<streamable_http>")],
        _tagged_by("type", "stdio", "http"),
    ]
    tools: dict[str, MappedTool]
    tenants: list[Name] = Field([], description="Who may use it. Without this, nobody.")

    @cached_property
    def remote_names(self) -> dict[str, str]:
        """The name that bundles use → the server's own."""
        return {tool.name or remote: remote for remote, tool in self.tools.items()}


Provider = Annotated[
    Annotated[Model, Tag("<llm>")] | Annotated[ToolServer, Tag("<mcp>")], _tagged_by("source", "llm", "mcp")
]


NoticeType = Literal["budget_near", "budget_spent", "approval_requested", "run_failed"]


class Receiver(Section):
    """Where notices go."""

    url: Url = Field(max_length=2000, description="A Slack address is a secret, and is stored encrypted.")
    on: list[NoticeType] = Field(min_length=1)
    credential: Name | None = Field(None, description="The secret that signs each notice: whsec_, then base64.")
    format: Literal["json", "slack"] = "json"
    tenants: list[Name] | None = Field(None, description="Whose notices it gets. Without this, everyone's.")

    def wants(self, type: str, tenant: str | None) -> bool:
        return type in self.on and (self.tenants is None or tenant in self.tenants)


class Host(Section):
    schema_url: str | None = Field(None, alias="$schema")
    credentials: dict[Name, Credential] = {}
    install: dict[Name, Provider]
    limits: Ceilings = {}
    notify: dict[Name, Receiver] = {}

    @cached_property
    def models(self) -> dict[str, Model]:
        return {alias: provider for alias, provider in self.install.items() if isinstance(provider, Model)}

    @cached_property
    def tool_servers(self) -> dict[str, ToolServer]:
        return {alias: provider for alias, provider in self.install.items() if isinstance(provider, ToolServer)}

    def document(self) -> Json:
        """As it was typed, secrets included."""
        return self.model_dump(by_alias=True, exclude_unset=True) | {"limits": dict(self.limits)}
