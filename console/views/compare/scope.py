"""The tenant that a page is about."""

from dataclasses import dataclass
from urllib.parse import urlencode

from django.http import HttpRequest
from django.urls import reverse

from console.views.base import tenants_of
from runs.access import Caller, caller_of, not_found
from runs.kernel.errors import Refusal


@dataclass(frozen=True)
class Scope:
    caller: Caller
    tenant: str | None  # An administrator may go without one.
    tenants: list[str]

    @classmethod
    def of(cls, request: HttpRequest, otherwise: str | None = None) -> Scope:
        caller, tenants = caller_of(request), list(tenants_of(request).values_list("id", flat=True))
        tenant = request.GET.get("tenant", otherwise) or None
        if tenant and tenant not in tenants:
            raise not_found("tenant")
        if tenant is None and not caller.is_admin:
            if not tenants:
                raise Refusal(
                    "auth/no_tenant", "Comparing needs a tenant. Ask an administrator to add you to one.", 403
                )
            tenant = tenants[0]
        return cls(caller, tenant, tenants)

    @property
    def has_choice(self) -> bool:
        return len(self.tenants) > (0 if self.caller.is_admin else 1)

    @property
    def query(self) -> str:
        return urlencode({"tenant": self.tenant or ""})


def set_url(tenant: str | None, name: str) -> str:
    return f"{reverse('task-set')}?{urlencode({'tenant': tenant or '', 'set': name})}"
