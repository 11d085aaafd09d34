"""Routes for the host policy, bundles and installs."""

from typing import Any

from django.db import transaction
from django.http import HttpResponse
from ninja import Router
from pydantic import Field

from console.api.auth import admin, tenant_named
from console.api.base import ANY_TEXT, Body, Word, in_thread
from console.api.handler import ApiRequest, json_response
from console.api.paging import ROWS_AT_ONCE, page_response
from console.api.schemas import BundleInfo, BundleList, InstallInfo, InstallList
from runs.config import bundles as library
from runs.config import policy
from runs.kernel.documents.bundle import load_bundle, with_meant_names
from runs.kernel.documents.host import Host, parse_host
from runs.models import Bundle, BundleVersion, Install

router = Router(tags=["configuration"])
_HOST_BODY = {"required": True, "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Host"}}}}


class NewBundle(Body):
    name: Word | None = None
    files: dict[str, str]
    shared: bool | None = Field(None, description="Lets every tenant see and install it. Default: as it was, or false.")
    current: bool = Field(True, description="If false, the version is only kept, to be compared or pinned.")


class NewInstall(Body):
    bundle: Word
    config: dict[str, Any] | None = None
    version: Word | None = Field(None, description="A digest to pin it to. Default: it follows the current version.")


@router.get("/host", auth=admin, response=Host, by_alias=True)
@in_thread
def get_host(request: ApiRequest) -> HttpResponse:
    """The host document, with a placeholder for each literal credential."""
    return json_response(policy.export(policy.revision()))


@router.put("/host", auth=admin, response=Host, by_alias=True, openapi_extra={"requestBody": _HOST_BODY})
@in_thread
def put_host(request: ApiRequest) -> HttpResponse:
    """Replace the host document. Live runs keep the one that they started with."""
    return json_response(policy.export(policy.save(parse_host(request.body), request.auth.name)))


@router.get("/bundles", response=BundleList)
@in_thread
def list_bundles(request: ApiRequest, after: str = ANY_TEXT) -> HttpResponse:
    """Those that the caller may install, by name. For the next page, pass the last name as `after`."""
    bundles = library.visible_to(request.auth).filter(name__gt=after).select_related("current")
    return page_response("bundles", map(_bundle_info, bundles.iterator(ROWS_AT_ONCE)))


@router.post("/bundles", auth=admin, response={201: BundleInfo})
@in_thread
def store_bundle(request: ApiRequest, body: NewBundle) -> HttpResponse:
    """Store a bundle, or a new version of one."""
    bundle = load_bundle(with_meant_names(body.files), body.name)
    with transaction.atomic():
        name = request.auth.name
        version = library.store(bundle, name).current if body.current else library.store_candidate(bundle, name)
        stored = library.find(bundle.name)
        if body.shared not in (None, stored.shared):
            library.set_shared(stored, bool(body.shared), name)
    return json_response(_bundle_info(stored, version), 201)


def _bundle_info(stored: Bundle, version: BundleVersion | None = None) -> BundleInfo:
    version = version or stored.current
    meta = version.load().manifest.meta
    return {
        "name": stored.name,
        "version": meta.version,
        "description": meta.description,
        "tags": meta.tags,
        "examples": meta.examples,
        "digest": version.digest,
        "shipped": stored.shipped,
        "shared": stored.shared,
    }


@router.get("/tenants/{tenant}/installs", response=InstallList)
@in_thread
def list_installs(request: ApiRequest, tenant: str, after: str = ANY_TEXT) -> HttpResponse:
    """By name. For the next page, pass the last bundle's name as `after`."""
    installs = Install.objects.filter(tenant=tenant, bundle__gt=after).select_related("version")
    return page_response("installs", map(install_info, installs.iterator(ROWS_AT_ONCE)))


@router.post("/tenants/{tenant}/installs", response={201: InstallInfo})
@in_thread
def install_bundle(request: ApiRequest, tenant: str, body: NewInstall) -> HttpResponse:
    """Installing again replaces the settings and the pin."""
    pin = None
    if body.version:
        library.find(body.bundle, library.visible_to(request.auth))
        pin = library.find_version(request.auth, tenant, body.bundle, body.version)
    installed = library.install_as(request.auth, tenant_named(tenant), body.bundle, body.config or {}, pin)
    return json_response(install_info(installed), 201)


def install_info(installed: Install) -> InstallInfo:
    pin = installed.version.digest if installed.version else None
    return {"bundle": installed.bundle_id, "config": installed.config, "version": pin}
