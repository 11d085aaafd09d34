"""Checks of the credentials, models and tool servers that the host policy installs."""

from dataclasses import replace
from pathlib import Path

from console.operations.doctor.findings import side_by_side
from runs.config import policy
from runs.config.cost_ceiling import ceiling_in_words, ceiling_of, uncountable
from runs.config.edit import users_of
from runs.config.hazards import tenant_hazards
from runs.config.models import credential_of
from runs.kernel.documents.host import Host, Model, default_alias
from runs.kernel.documents.keyring import Keyring
from runs.kernel.errors import Stop
from runs.kernel.limits.catalog import CATALOG
from runs.kernel.probe import Check, check_connection
from runs.kernel.providers.advice import warnings_about
from runs.kernel.terms.resolve import installed_ceiling
from runs.kernel.tool_servers import inspect_server, misdeclared, missing_program, too_slow_for_a_run

_TIMEOUT = CATALOG["doctor_connectivity_timeout_ms"]


def credentials(host: Host, keyring: Keyring) -> list[Check]:
    return side_by_side(_credential(host, keyring, name) for name in host.credentials)


async def _credential(host: Host, keyring: Keyring, name: str) -> Check:
    title, credential = f"credential {name}", host.credentials[name]
    if policy.stray_keys_in({"credentials": {name: credential.model_dump()}}):
        detail = "What should name its variable or file looks like the key itself, and is stored in clear."
        return Check(title, "failed", detail, "Revoke that key, and paste a new one under Key on the model's page.")
    if credential.file and Path(credential.file).expanduser().is_fifo():
        return Check(title, "skipped", f"{credential.file} is a pipe, and reading it could wait for ever.")
    try:
        await keyring.secret(name)
    except Stop as stop:
        return Check(title, "failed" if users_of(host, name) else "warning", stop.message, stop.hint)
    source = credential.env or credential.file
    return Check(title, "ok", f"{source} holds a value." if source else "It is stored, encrypted.")


def default_model(models: dict[str, Model]) -> Check:
    name = "default model"
    if alias := default_alias(models):
        return Check(name, "ok", f"{alias} ({models[alias].model}).")
    if models:
        detail = f"None of {', '.join(models)} is the default, so a bundle that names no model is refused."
        return Check(name, "failed", detail, "Run `planter models default ALIAS`.")
    fix = 'Run `planter models add PROVIDER:NAME`, or open "Connect a model" in the console.'
    return Check(name, "warning", "No model is installed, so only drills can run.", fix)


def cost_ceiling(host: Host) -> list[Check]:
    name = "cost ceiling"
    if not (words := ceiling_in_words(host)):
        return []
    if ceiling_of(host):
        return [Check(name, "ok", words)]
    fix = (
        "Give each model prices on its page, 0 if it is free."
        if uncountable(host)
        else "Run `planter models ceiling USD`."
    )
    return [Check(name, "warning", words, fix)]


def prices(host: Host) -> list[Check]:
    """By the price list that ships with Planter, which also knows of retired models."""
    return [
        Check(f"list entry of {alias}", "warning", advice.detail, advice.hint)
        for alias, model in host.models.items()
        for advice in warnings_about(model)
    ]


def tenants(host: Host) -> list[Check]:
    return [Check("tenants", "warning", hazard) for hazard in tenant_hazards(host)]


def programs(host: Host) -> list[Check]:
    return [
        Check(f"program of {alias}", "failed", problem)
        if (problem := missing_program(server))
        else Check(f"program of {alias}", "ok", "It can be started.")
        for alias, server in host.tool_servers.items()
        if server.transport.type == "stdio"
    ]


def connections(host: Host, keyring: Keyring) -> list[Check]:
    timeout_ms = installed_ceiling(_TIMEOUT, host) or _TIMEOUT.default or 0
    return side_by_side(
        (_model if alias in host.models else _tool_server)(host, keyring, alias, timeout_ms) for alias in host.install
    )


async def _model(host: Host, keyring: Keyring, alias: str, timeout_ms: int) -> Check:
    report = await check_connection(alias, host.models[alias], keyring, credential_of(host, alias), timeout_ms)
    made = [check for check in report.checks if check.status != "skipped"]
    return replace(made[-1], name=f"model {alias}", detail=" ".join(check.detail for check in made))


async def _tool_server(host: Host, keyring: Keyring, alias: str, timeout_ms: int) -> Check:
    name, server = f"tool server {alias}", host.tool_servers[alias]
    found = await inspect_server(alias, server, keyring, timeout_ms)
    if found.problem:
        hint = f"If it is only slow, raise {_TIMEOUT.name} on the Ceilings page." if found.start_ms is None else None
        return Check(name, "failed", found.problem, hint)
    if warnings := [*too_slow_for_a_run(found, host), *misdeclared(server, found.offers)]:
        return Check(name, "warning", " ".join(warnings))
    return Check(name, "ok", "It offers every mapped tool.")
