"""The host document: the credentials, providers and ceilings that the operator installs."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, ConfigDict, Discriminator, Field, JsonValue, Tag, model_validator

from runs.kernel.documents.limits_table import Ceilings
from runs.kernel.documents.parsing import (
    Fault,
    Name,
    Section,
    ToolName,
    parse_json,
    read_text,
    reject_repeats,
    validate,
)
from runs.kernel.documents.presets import OLLAMA_CONTEXT_TOKENS, PRESETS
from runs.kernel.errors import Refusal
from runs.kernel.limits.catalog import CATALOG
from runs.kernel.text import Json, suggestion

INVALID = "host/config_invalid"
DRILL = "drill"
DRILL_PREFIX = f"{DRILL}:"  # Of each drill's alias.
BUILT_IN_TOOLS = ("list_files", "read_file", "search", "write_file", "execute")
_TAKEN_NAMES = (
    "run_python",
    "plan",
    "llm",
    "llm_request",
    "agent",
    "evaluate",
    "check_source",
    "pmap",
    "pcalls",
    "data",
    "run",
)
# Planter sets these in each request; a model's `params` could otherwise undo a guardrail or a reservation.
RESERVED_PARAMS = frozenset(
    {"model", "messages", "system", "tools", "tool_choice", "stream", "stream_options", "n", "best_of"}
    | {"max_completion_tokens", "max_output_tokens", "num_predict", "n_predict", "options", "truncate", "shift"}
)

_TIMEOUT = CATALOG["llm_request_timeout_ms"]


def _web_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or not url.isprintable():
        raise ValueError("must be an address that starts with http:// or https://")
    if parts.username is not None:
        raise ValueError("must hold no user name or password; use a credential")
    return url


def _tagged_by(key: str, *tags: str) -> Discriminator:
    def tag_of(value: Any) -> str:
        return f"<{value.get(key) if isinstance(value, dict) else getattr(value, key, None)}>"

    message = f"needs {key} set to exactly {' or '.join(map(repr, tags))}, in lower case and with no spaces"
    return Discriminator(tag_of, custom_error_type="unknown_kind", custom_error_message=message)


def _is_blank(value: object) -> bool:
    """An optional key is left out of a dump while it is blank, so that it is no part of a run's identity."""
    return not value


Url = Annotated[str, AfterValidator(_web_address)]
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


class Tariff(Section):
    """Prices in USD per million tokens, which is microUSD per token."""

    currency: Literal["USD"]
    input_per_million: Price
    output_per_million: Price
    cached_input_per_million: Price | None = None
    cache_write_per_million: Price | None = None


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


class Model(Section):
    source: Literal["llm"]
    model: str = Field(description="provider:name", max_length=300)
    base_url: Url | None = None
    credential: Name | None = None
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
        return self.provider == "anthropic" or (self.provider == "openrouter" and "anthropic/" in self.name)

    @property
    def context_tokens(self) -> int | None:
        """The context's size, where the host document settles it."""
        stated = [size for size in (self.stated_context, self.params.num_ctx) if size]
        return min(stated, default=OLLAMA_CONTEXT_TOKENS if self.provider == "ollama" else None)

    @model_validator(mode="after")
    def _names_a_provider(self) -> Self:
        if not self.name:
            raise Fault(["model"], "must be provider:name, such as openai:gpt-5-mini")
        if self.provider not in PRESETS:
            known = suggestion(self.provider, PRESETS) or f" (known: {', '.join(PRESETS)})"
            raise Fault(["model"], f"unknown provider {self.provider}{known}")
        if not (self.base_url or PRESETS[self.provider].base_url):
            raise Fault(["base_url"], f"is required for {self.provider}")
        return self


class FromCredential(Section):
    credential: Name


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


class Host(Section):
    schema_url: str | None = Field(None, alias="$schema")
    credentials: dict[Name, Credential] = {}
    install: dict[Name, Provider]
    limits: Ceilings = {}

    @cached_property
    def models(self) -> dict[str, Model]:
        return {alias: provider for alias, provider in self.install.items() if isinstance(provider, Model)}

    @cached_property
    def tool_servers(self) -> dict[str, ToolServer]:
        return {alias: provider for alias, provider in self.install.items() if isinstance(provider, ToolServer)}

    def document(self) -> Json:
        """As it was typed, secrets included."""
        return self.model_dump(by_alias=True, exclude_unset=True) | {"limits": dict(self.limits)}


def read_host(file: Path) -> Host:
    text = read_text(file, INVALID)
    try:
        return parse_host(text)
    except Refusal as refusal:
        raise Refusal(INVALID, f"{file}: {refusal.message}") from None


def default_alias(models: dict[str, Model]) -> str | None:
    return next((alias for alias, model in models.items() if model.default or len(models) == 1), None)


def parse_host(source: str | bytes | Json) -> Host:
    try:
        return check_host(source if isinstance(source, dict) else parse_json(source))
    except Fault as fault:
        raise Refusal(INVALID, str(fault)) from None


def check_host(document: object) -> Host:
    """Raises `Fault`, whose path a form can turn into a field."""
    host = validate(Host, document)
    if DRILL in host.install:
        raise Fault(["install", DRILL], "is the built-in drill model's name; choose another")
    if len(defaults := [alias for alias, model in host.models.items() if model.default]) > 1:
        raise Fault(["install", defaults[1], "default"], f"{defaults[0]} is the default already")
    for alias, model in host.models.items():
        _check_credentials(host, ["install", alias, "credential"], [model.credential] if model.credential else [])
        _check_accountable(host, alias, model)
    for alias, server in host.tool_servers.items():
        _check_credentials(host, ["install", alias, "transport"], server.transport.credentials)
        _check_tool_names(alias, server)
    mapped = (tool.name or remote for server in host.tool_servers.values() for remote, tool in server.tools.items())
    reject_repeats(["install"], (f"the tool name {name}" for name in mapped))
    return host


def _check_credentials(host: Host, path: list[str], names: list[str]) -> None:
    for name in names:
        if name not in host.credentials:
            raise Fault(path, f"no credential is called {name}{suggestion(name, host.credentials)}")


def _check_accountable(host: Host, alias: str, model: Model) -> None:
    """A budget can be kept only with models that report usage, and priced ones if it is money."""
    cost = "llm_cost_microusd" in host.limits
    needs = [
        ("usage_guarantees.tokens", "true", cost or "llm_total_tokens" in host.limits, model.usage_guarantees.tokens),
        ("usage_guarantees.cost_currency", '"USD"', cost, model.usage_guarantees.cost_currency),
        ("reservation_tariff", "set", cost, model.reservation_tariff),
    ]
    for key, value, needed, present in needs:
        if needed and not present:
            limit = "llm_cost_microusd" if cost else "llm_total_tokens"
            raise Fault(["install", alias, *key.split(".")], f"must be {value} while limits.{limit} is on")


def _check_tool_names(alias: str, server: ToolServer) -> None:
    for name, remote in server.remote_names.items():
        if name in BUILT_IN_TOOLS + _TAKEN_NAMES or not (name.isascii() and name.isidentifier()):
            problem = f"{name} is taken by Planter or is not an identifier; give the tool another name"
            raise Fault(["install", alias, "tools", remote, "as"], problem)
