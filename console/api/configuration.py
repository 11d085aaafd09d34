"""Routes for the host policy, bundles, tenants, workspaces and installs."""

import asyncio
from typing import Any

from django.db import transaction
from django.http import HttpResponse
from ninja import Router

from console.api.auth import admin, tenant_named
from console.api.base import Body, Word, in_thread
from console.api.handler import ApiRequest, json_response
from runs import db
from runs.config import bundles as library
from runs.config import policy, tenants
from runs.config.prepare import places_for
from runs.kernel.documents.bundle import load_bundle
from runs.kernel.documents.host import parse_host
from runs.kernel.text import Json
from runs.models import Bundle, Install, Tenant, Workspace

router = Router(tags=["configuration"])
CREATED = {201: dict[str, Any]}
_ANY_OBJECT = {"requestBody": {"required": True, "content": {"application/json": {"schema": {"type": "object"}}}}}


class NewBundle(Body):
    name: Word | None = None
    files: dict[str, str]


class NewTenant(Body):
    id: Word


class NewWorkspace(Body):
    name: Word
    path: Word | None = None
    git: Word | None = None
    mounts: list[Word] = []


class NewInstall(Body):
    bundle: Word
    config: dict[str, Any] | None = None


@router.get("/host", auth=admin)
@in_thread
def get_host(request: ApiRequest) -> HttpResponse:
    """The host document, with a placeholder for each literal credential."""
    return json_response(policy.export(policy.revision()))


@router.put("/host", auth=admin, openapi_extra=_ANY_OBJECT)
@in_thread
def put_host(request: ApiRequest) -> HttpResponse:
    """Replace the host document. Live runs keep the one that they started with."""
    return json_response(policy.export(policy.save(parse_host(request.body), request.auth.name)))


@router.get("/bundles")
@in_thread
def list_bundles(request: ApiRequest) -> HttpResponse:
    return json_response({"bundles": [_bundle(stored) for stored in Bundle.objects.select_related("current")]})


@router.post("/bundles", auth=admin, response=CREATED)
@in_thread
def store_bundle(request: ApiRequest, body: NewBundle) -> HttpResponse:
    """Store a bundle, or a new version of one."""
    return json_response(_bundle(library.store(load_bundle(body.files, body.name), request.auth.name)), 201)


def _bundle(stored: Bundle) -> Json:
    meta = stored.current.load().manifest.meta
    return meta.model_dump() | {"name": stored.name, "digest": stored.current.digest, "shipped": stored.shipped}


@router.get("/tenants", auth=admin)
@in_thread
def list_tenants(request: ApiRequest) -> HttpResponse:
    return json_response({"tenants": list(Tenant.objects.values("id", "paused", "daily_microusd", "monthly_microusd"))})


@router.post("/tenants", auth=admin, response=CREATED)
@in_thread
def create_tenant(request: ApiRequest, body: NewTenant) -> HttpResponse:
    """The reply holds the tenant's first key, which is not shown again."""
    with transaction.atomic():
        key = tenants.issue_key(tenants.create_tenant(body.id, request.auth.name), request.auth.name)
    return json_response({"id": body.id, "api_key": key}, 201)


@router.get("/tenants/{tenant}/workspaces")
@in_thread
def list_workspaces(request: ApiRequest, tenant: str) -> HttpResponse:
    return json_response({"workspaces": [{"name": name} for name in places_for(tenant)]})


@router.post("/tenants/{tenant}/workspaces", auth=admin, response=CREATED)
async def add_workspace(request: ApiRequest, tenant: str, body: NewWorkspace) -> HttpResponse:
    """Name a folder on the server, or a git URL, which is cloned now."""
    workspace = Workspace(
        tenant_id=tenant, name=body.name, path=body.path or "", git=body.git or "", mounts="\n".join(body.mounts)
    )
    await asyncio.to_thread(tenants.check_workspace, workspace)
    await db.call(tenants.add_workspace, workspace, request.auth.name)
    return json_response({"name": workspace.name}, 201)


@router.get("/tenants/{tenant}/installs")
@in_thread
def list_installs(request: ApiRequest, tenant: str) -> HttpResponse:
    return json_response({"installs": list(Install.objects.filter(tenant=tenant).values("bundle", "config"))})


@router.post("/tenants/{tenant}/installs", response=CREATED)
@in_thread
def install_bundle(request: ApiRequest, tenant: str, body: NewInstall) -> HttpResponse:
    """Installing again replaces the settings."""
    installed = library.install(tenant_named(tenant), body.bundle, body.config or {}, request.auth.name)
    return json_response({"bundle": installed.bundle_id, "config": installed.config}, 201)
