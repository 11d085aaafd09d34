"""Routes for tenants, and their keys and workspaces."""

import asyncio
from typing import Annotated

from django.db import transaction
from django.http import HttpResponse
from ninja import Router
from pydantic import AfterValidator, Field

from console.api import schemas
from console.api.auth import admin, tenant_named
from console.api.base import ANY_NUMBER, ANY_TEXT, Body, Word, in_thread
from console.api.handler import ApiRequest, json_response
from console.api.paging import page_response
from runs import budgets, db
from runs.access import not_found
from runs.config import tenants
from runs.config.prepare import places_for
from runs.kernel.text import clean
from runs.models import ApiKey, Tenant, Workspace

router = Router(tags=["tenants"])
Microusd = Annotated[int, Field(ge=0, le=2**53 - 1)]


class NewTenant(Body):
    id: Word


class TenantChange(Body):
    """What is left out stays as it is. A budget of null is no budget."""

    daily_microusd: Microusd | None = None
    monthly_microusd: Microusd | None = None
    paused: bool = False
    gateway: bool = False


class NewKey(Body):
    name: Annotated[str, Field(max_length=64), AfterValidator(clean)] = ""


class NewWorkspace(Body):
    name: Word
    path: Word | None = None
    git: Word | None = None
    mounts: list[Word] = []


@router.get("/tenants", auth=admin, response=schemas.TenantList)
@in_thread
def list_tenants(request: ApiRequest, after: str = ANY_TEXT) -> HttpResponse:
    """By id. For the next page, pass the last id as `after`."""
    return page_response("tenants", map(_tenant_info, Tenant.objects.filter(id__gt=after).iterator()))


@router.post("/tenants", auth=admin, response={201: schemas.CreatedTenant})
@in_thread
def create_tenant(request: ApiRequest, body: NewTenant) -> HttpResponse:
    """The reply holds the tenant's first key, which is not shown again."""
    with transaction.atomic():
        key = tenants.issue_key(tenants.create_tenant(body.id, request.auth.name), request.auth.name)
    return json_response(schemas.CreatedTenant(id=body.id, api_key=key), 201)


@router.get("/tenants/{tenant}", response=schemas.TenantDetail)
@in_thread
def get_tenant(request: ApiRequest, tenant: str) -> HttpResponse:
    """Its budgets, and what it has been charged in this UTC day and month."""
    return json_response(_tenant_detail(tenant_named(tenant)))


@router.patch("/tenants/{tenant}", auth=admin, response=schemas.TenantDetail)
@in_thread
def change_tenant(request: ApiRequest, tenant: str, body: TenantChange) -> HttpResponse:
    """Set its budgets, pause it, or turn its gateway on or off."""
    given = body.model_dump(exclude_unset=True)
    with transaction.atomic():
        # Locked, so that two requests which each set one budget do not undo each other.
        row = Tenant.objects.select_for_update(no_key=True).filter(id=tenant).first()
        if row is None:
            raise not_found("tenant")
        if "daily_microusd" in given or "monthly_microusd" in given:
            daily = given.get("daily_microusd", row.daily_microusd)
            monthly = given.get("monthly_microusd", row.monthly_microusd)
            tenants.set_budgets(row, daily, monthly, request.auth.name)
        if "paused" in given:
            tenants.set_paused(row, body.paused, request.auth.name)
        if "gateway" in given:
            tenants.set_gateway(row, body.gateway, request.auth.name)
    return json_response(_tenant_detail(row))


def _tenant_info(tenant: Tenant) -> schemas.TenantInfo:
    return {
        "id": tenant.id,
        "paused": tenant.paused,
        "gateway": tenant.gateway,
        "daily_microusd": tenant.daily_microusd,
        "monthly_microusd": tenant.monthly_microusd,
    }


def _tenant_detail(tenant: Tenant) -> schemas.TenantDetail:
    return {
        **_tenant_info(tenant),
        "charged_today_microusd": budgets.charged(tenant.id, "day"),
        "charged_this_month_microusd": budgets.charged(tenant.id, "month"),
    }


@router.get("/tenants/{tenant}/keys", auth=admin, response=schemas.KeyList)
@in_thread
def list_keys(request: ApiRequest, tenant: str, after: int = ANY_NUMBER) -> HttpResponse:
    """Oldest first, without the keys themselves. For the next page, pass the last id as `after`."""
    keys = ApiKey.objects.filter(tenant=tenant, id__gt=after).order_by("id")
    return page_response("keys", keys.values("id", "name", "prefix", "created_at").iterator())


@router.post("/tenants/{tenant}/keys", auth=admin, response={201: schemas.IssuedKey})
@in_thread
def issue_key(request: ApiRequest, tenant: str, body: NewKey = NewKey()) -> HttpResponse:  # noqa: B008
    """The key is not shown again."""
    with transaction.atomic():
        key = tenants.issue_key(tenant_named(tenant), request.auth.name, body.name)
        stored = ApiKey.objects.get(digest=tenants.key_digest(key))
    return json_response(schemas.IssuedKey(id=stored.id, api_key=key), 201)


@router.delete("/tenants/{tenant}/keys/{key_id}", auth=admin, response=schemas.Revoked)
@in_thread
def revoke_key(request: ApiRequest, tenant: str, key_id: int) -> HttpResponse:
    """Its open streams end before their next event. Runs that it started go on."""
    key = ApiKey.objects.filter(tenant=tenant, id=key_id).first()
    if key is None:
        raise not_found("key")
    tenants.revoke_key(key, request.auth.name)
    return json_response(schemas.Revoked(revoked=True))


@router.get("/tenants/{tenant}/workspaces", response=schemas.WorkspaceList)
@in_thread
def list_workspaces(request: ApiRequest, tenant: str, after: str = ANY_TEXT) -> HttpResponse:
    """Its own, then the demos. For the next page, pass the last name as `after`."""
    names = list(places_for(tenant))
    start = names.index(after) + 1 if after in names else 0
    return page_response("workspaces", (schemas.WorkspaceInfo(name=name) for name in names[start:]))


@router.post("/tenants/{tenant}/workspaces", auth=admin, response={201: schemas.WorkspaceInfo})
async def add_workspace(request: ApiRequest, tenant: str, body: NewWorkspace) -> HttpResponse:
    """Name a folder on the server, or a git URL, which is cloned now."""
    workspace = Workspace(
        tenant_id=tenant, name=body.name, path=body.path or "", git=body.git or "", mounts="\n".join(body.mounts)
    )
    await asyncio.to_thread(tenants.check_workspace, workspace)
    await db.call(tenants.add_workspace, workspace, request.auth.name)
    return json_response(schemas.WorkspaceInfo(name=workspace.name), 201)
