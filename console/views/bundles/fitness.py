"""Whether a bundle's runs would start: on this host, and for each tenant that has it installed."""

from collections.abc import Iterator

from django.conf import settings
from django.db.models import QuerySet

from runs.config import bundles as library
from runs.config import policy
from runs.kernel.documents.bundle import Bundle
from runs.kernel.documents.host import Host
from runs.kernel.errors import Refusal
from runs.kernel.terms.preview import preview_limits
from runs.kernel.terms.terms import Audience
from runs.models import Install

Values = dict[str, int | None]


def limits_or_refusal(bundle: Bundle, host: Host, tenant: str | None = None) -> Values | Refusal:
    audience = Audience(tenant)
    granted = Host.model_construct(install=audience.models(host) | audience.tool_servers(host), limits=host.limits)
    try:
        limits = preview_limits(bundle, granted, read_only=settings.PLNT.read_only)
    except Refusal as refusal:
        return refusal
    return {name: effective.value for name, effective in limits.items()}


def installs_with_faults(installs: QuerySet[Install]) -> list[tuple[Install, Refusal | None]]:
    host = policy.host_in_force()
    return [
        (install, fault_of(install, install.in_use.load(), host))
        for install in installs.select_related("bundle__current", "version")
    ]


def fault_of(install: Install, bundle: Bundle, host: Host) -> Refusal | None:
    try:
        library.check_installable(bundle, install.config)
    except Refusal as refusal:
        return refusal
    outcome = limits_or_refusal(bundle, host, install.tenant_id)
    return outcome if isinstance(outcome, Refusal) else None


def faults_of(bundle: Bundle) -> list[str]:
    """In sentences, were these files the current version."""
    return list(_faults(bundle, policy.host_in_force()))


def _faults(bundle: Bundle, host: Host) -> Iterator[str]:
    if isinstance(outcome := limits_or_refusal(bundle, host), Refusal):
        yield f"Every run would be refused: {outcome.message}"
        return
    for install in Install.objects.filter(bundle=bundle.name, version=None).order_by("tenant"):
        if refusal := fault_of(install, bundle, host):
            yield f"The runs of {install.tenant_id} would be refused: {refusal.message}"
