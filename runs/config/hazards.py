"""What a valid host document would still break, given the tenants and the machine as they are. Nothing is started."""

import os
from collections.abc import Iterator

from django.db.models import Q

from runs.config.edit import users_of
from runs.config.stray_keys import hide_keys, hide_unless_file, hide_unless_variable
from runs.kernel.documents.host import Credential, Host, default_alias
from runs.kernel.text import suggestion
from runs.kernel.tool_servers import missing_program
from runs.models import Tenant

MOST_NAMED = 5


def new_hazards(in_force: Host, proposed: Host) -> list[str]:
    """Those that the change brings about. Either host may have placeholders for its secrets."""
    known = set(hazards_of(in_force))
    return [hazard for hazard in hazards_of(proposed) if hazard not in known]


def hazards_of(host: Host) -> list[str]:
    """Each is a sentence or two, with the cure."""
    return [*missing_programs(host), *missing_keys(host), *no_default(host), *tenant_hazards(host)]


def tenant_hazards(host: Host) -> list[str]:
    return [*unpriced_under_a_budget(host), *_unknown_tenants(host)]


def missing_programs(host: Host) -> Iterator[str]:
    for alias, server in host.tool_servers.items():
        if problem := missing_program(server):
            yield f"The tool server {alias} cannot start. {hide_keys(problem)}"


def missing_keys(host: Host) -> Iterator[str]:
    for name, credential in host.credentials.items():
        if is_missing(credential) and (users := users_of(host, name)):
            fault = "is not set in Planter's environment" if credential.env else "does not exist"
            yield f"Runs that use {first_few(users)} will fail, since {source_in_words(credential)} {fault}."


def no_default(host: Host) -> Iterator[str]:
    if host.models and not default_alias(host.models):
        yield "No model is the default, so a bundle that names no model is refused."


def is_missing(credential: Credential) -> bool:
    if credential.file:
        return not os.path.exists(os.path.expanduser(credential.file))
    return bool(credential.env) and not is_set(credential.env)


def is_set(variable: str | None) -> bool:
    return bool(os.environ.get(variable or "", "").strip())


def source_in_words(credential: Credential) -> str:
    """An older document may have the key itself where its variable or file belongs."""
    if credential.env:
        return hide_unless_variable(credential.env)
    return hide_unless_file(credential.file) if credential.file else "stored"


def unpriced_under_a_budget(host: Host) -> Iterator[str]:
    has_budget = Q(daily_microusd__isnull=False) | Q(monthly_microusd__isnull=False)
    tenants = list(Tenant.objects.filter(has_budget).values_list("id", flat=True))
    for alias, model in host.models.items():
        affected = [tenant for tenant in tenants if model.tenants is None or tenant in model.tenants]
        if affected and not model.reservation_tariff:
            yield (
                f"The model {alias} has no prices, so its runs will fail for each tenant that has a budget: "
                f"{first_few(affected)}. Give it prices, 0 if it is free."
            )


def _unknown_tenants(host: Host) -> Iterator[str]:
    tenants = set(Tenant.objects.values_list("id", flat=True))
    for alias, provider in host.install.items():
        for name in provider.tenants or []:
            if name not in tenants:
                yield f"{alias} is granted to {name}, but no tenant is called that{suggestion(name, tenants)}."


def first_few(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more
