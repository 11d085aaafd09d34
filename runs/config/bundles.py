"""Storing bundles, and installing them for tenants."""

from pathlib import Path

from django.db import transaction

from runs.kernel.documents import bundle as kernel
from runs.kernel.documents.install_settings import fill_prompt
from runs.kernel.errors import Refusal
from runs.kernel.text import Json, encode, suggestion
from runs.models import AuditEntry, Bundle, BundleVersion, Install, Tenant

SHIPPED_FOLDER = Path(__file__).parents[1] / "bundles"
SHIPPER = "Planter"


def keep_version(bundle: kernel.Bundle, by: str) -> BundleVersion:
    """Store the files without making them the bundle's current version."""
    new = {"files": dict(bundle.files), "created_by": by}
    return BundleVersion.objects.get_or_create(name=bundle.name, digest=bundle.digest, defaults=new)[0]


@transaction.atomic
def store(bundle: kernel.Bundle, by: str) -> Bundle:
    """Make these files the current version. Tenants that have the bundle installed get it with their next run."""
    if bundle.name == kernel.PARENT and bundle.manifest.workflow:
        raise Refusal("application/manifest_invalid", "workflow: the parent cannot be a workflow")
    version = keep_version(bundle, by)
    stored = Bundle.objects.filter(name=bundle.name).first() or Bundle(name=bundle.name)
    if stored.current_id != version.id:
        stored.current = version
        stored.save()
        AuditEntry.note(by, "bundle.store", bundle.name, detail=f"version {bundle.digest[:8]}")
    return stored


@transaction.atomic
def set_open_to_visitors(stored: Bundle, is_open: bool, by: str) -> None:
    stored.playground = is_open
    stored.save(update_fields=["playground"])
    AuditEntry.note(by, "bundle.open" if is_open else "bundle.close", stored, detail="to playground visitors")


def find(name: str) -> Bundle:
    if stored := Bundle.objects.select_related("current").filter(name=name).first():
        return stored
    known = suggestion(name, Bundle.objects.values_list("name", flat=True))
    raise Refusal("application/bundle_unavailable", f"No bundle is called {name:.80}{known}.")


@transaction.atomic
def install(tenant: Tenant, name: str, config: Json, by: str) -> Install:
    """Installing again replaces the settings."""
    stored = find(name)
    if name == kernel.PARENT:
        raise Refusal("application/bundle_unavailable", "The parent needs no install: start a session with no bundle.")
    if b"\\u0000" in encode(config):
        raise Refusal("application/config_invalid", "config: holds a NUL character")
    bundle = stored.current.load()
    fill_prompt(bundle.prompt, bundle.settings_schema, config)
    AuditEntry.note(by, "bundle.install", name, tenant.id)
    return Install.objects.update_or_create(tenant=tenant, bundle=stored, defaults={"config": config})[0]


@transaction.atomic
def uninstall(installed: Install, by: str) -> None:
    AuditEntry.note(by, "bundle.uninstall", installed.bundle_id, installed.tenant_id)
    installed.delete()


def store_shipped() -> None:
    """Add the shipped bundles, and update those that no administrator has edited or replaced."""
    stored = {bundle.name: bundle for bundle in Bundle.objects.select_related("current").defer("current__files")}
    for manifest in sorted(SHIPPED_FOLDER.glob("*/skill.toml")):
        bundle = kernel.load_folder(manifest.parent)
        row = stored.get(bundle.name) or Bundle(name=bundle.name, shipped=True, playground=True)
        if row.current_id is None or (row.current.created_by == SHIPPER and row.current.digest != bundle.digest):
            row.current = keep_version(bundle, SHIPPER)
            row.save()
