"""Bearer tokens: the administrator's, or a tenant's key."""

import hmac
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.http import HttpRequest
from ninja.security.base import AuthBase

from runs.access import Caller, not_found
from runs.config.cache import ConfigCache
from runs.config.tenants import key_digest
from runs.kernel.errors import Refusal
from runs.models import ApiKey, Tenant

ADMIN_TOKEN = Caller("admin-token", "the admin token", is_admin=True)


class Bearer(AuthBase):
    """Also holds a route with a `tenant` in its path to that tenant's own keys."""

    openapi_type = "http"
    openapi_scheme = "bearer"

    def __init__(self, *, admin_only: bool = False) -> None:
        super().__init__()
        self._admin_only = admin_only

    def __call__(self, request: Any) -> Any:
        return self.authenticate(request)

    async def authenticate(self, request: Any) -> Caller:
        digest = _token_digest(request)
        snapshot = request.snapshot = await ConfigCache.read()
        caller: Caller = await snapshot.aread(holder_of, digest)
        if self._admin_only and not caller.is_admin:
            raise Refusal("auth/admin_only", "This route needs the admin token.", 403)
        if (tenant := request.resolver_match.kwargs.get("tenant")) is not None:
            if not caller.belongs_to(tenant):
                raise not_found("tenant")
            if caller.is_admin:
                await snapshot.aread(tenant_named, tenant)
        return caller


def token_check(request: HttpRequest) -> Callable[[ConfigCache], Caller]:
    """For a response that goes on: it raises `Refusal` once the request's key has been revoked."""
    return lambda snapshot: snapshot.get(holder_of, _token_digest(request))


def _token_digest(request: HttpRequest) -> str:
    scheme, _, token = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise Refusal("auth/missing", "Send a token in the header Authorization: Bearer.", 401)
    return key_digest(token.strip())


def holder_of(digest: str) -> Caller:
    if settings.PLNT.admin_token and hmac.compare_digest(digest, key_digest(settings.PLNT.admin_token)):
        return ADMIN_TOKEN
    if key := ApiKey.objects.filter(digest=digest).first():
        return Caller(f"key:{key.id}", f"{key} of {key.tenant_id}", tenants=frozenset([key.tenant_id]))
    raise Refusal("auth/invalid", "The token is not valid.", 401)


def tenant_named(name: str) -> Tenant:
    if tenant := Tenant.objects.filter(id=name).first():
        return tenant
    raise not_found("tenant")


anyone, admin = Bearer(), Bearer(admin_only=True)
