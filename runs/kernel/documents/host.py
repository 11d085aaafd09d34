"""The host document: the credentials, providers and ceilings that the operator installs.

`host_schema` has its shape. This module reads one, and makes the checks that span its tables.
"""

from pathlib import Path

from runs.kernel.documents.host_schema import (
    Credential,
    FromCredential,
    Host,
    HttpTransport,
    MappedTool,
    Model,
    ModelCeilings,
    StdioTransport,
    Tariff,
    ToolServer,
)
from runs.kernel.documents.parsing import Fault, parse_json, read_text, reject_repeats, validate
from runs.kernel.errors import Refusal
from runs.kernel.text import Json, suggestion

__all__ = [
    "BUILT_IN_TOOLS",
    "DRILL",
    "DRILL_PREFIX",
    "INVALID",
    "Credential",
    "FromCredential",
    "Host",
    "HttpTransport",
    "MappedTool",
    "Model",
    "ModelCeilings",
    "StdioTransport",
    "Tariff",
    "ToolServer",
    "check_host",
    "default_alias",
    "parse_host",
    "read_host",
]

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
        _check_credentials(host, ["install", alias, "headers"], model.credentials)
        _check_accountable(host, alias, model)
    for alias, server in host.tool_servers.items():
        _check_credentials(host, ["install", alias, "transport"], server.transport.credentials)
        _check_tool_names(alias, server)
    for name, receiver in host.notify.items():
        _check_credentials(host, ["notify", name, "credential"], [receiver.credential] if receiver.credential else [])
    mapped = (tool.name or remote for server in host.tool_servers.values() for remote, tool in server.tools.items())
    reject_repeats(["install"], (f"the tool name {name}" for name in mapped))
    return host


def _check_credentials(host: Host, path: list[str], names: list[str]) -> None:
    for name in names:
        if name not in host.credentials:
            raise Fault(path, f"no credential is called {name}{suggestion(name, host.credentials)}")


def _check_accountable(host: Host, alias: str, model: Model) -> None:
    """A budget can be kept only with models that report usage, and priced ones if it is money."""
    limit = next((name for name in ("llm_cost_microusd", "llm_total_tokens") if name in host.limits), None)
    if limit is None:
        return
    path, reason = ["install", alias], f"while limits.{limit} is on"
    if not model.usage_guarantees.tokens:
        raise Fault([*path, "usage_guarantees", "tokens"], f"must be true {reason}")
    if limit != "llm_cost_microusd":
        return
    if not model.usage_guarantees.cost_currency:
        raise Fault([*path, "usage_guarantees", "cost_currency"], f'must be "USD" {reason}')
    if not model.reservation_tariff:
        raise Fault([*path, "reservation_tariff"], f"must be set {reason}")


def _check_tool_names(alias: str, server: ToolServer) -> None:
    for name, remote in server.remote_names.items():
        if name in BUILT_IN_TOOLS + _TAKEN_NAMES or not (name.isascii() and name.isidentifier()):
            problem = f"{name} is taken by Planter or is not an identifier; give the tool another name"
            raise Fault(["install", alias, "tools", remote, "as"], problem)
