"""Storing bundles, and installing them for tenants."""

from collections.abc import Iterable
from pathlib import Path

from django.db import transaction
from django.db.models import Q, QuerySet

from runs.access import Caller
from runs.kernel.documents import bundle as kernel
from runs.kernel.documents.install_settings import check_settings
from runs.kernel.errors import Refusal
from runs.kernel.text import Json, suggestion
from runs.models import AuditEntry, Bundle, BundleVersion, Install, Tenant

SHIPPED_FOLDER = Path(__file__).parents[1] / "bundles"
SHIPPER = "Planter"
GATEWAY = "gateway"  # It only holds the limits of agents that run elsewhere.
SHORT_DIGEST = 8


def keep_version(bundle: kernel.Bundle, by: str, *, draft: bool = False) -> BundleVersion:
    """Store the files without making them the bundle's current version. A draft is offered to nobody."""
    new = {"files": dict(bundle.files), "created_by": by, "is_draft": draft}
    version = BundleVersion.objects.get_or_create(name=bundle.name, digest=bundle.digest, defaults=new)[0]
    if version.is_draft and not draft:
        version.is_draft, version.created_by = False, by
        version.save(update_fields=["is_draft", "created_by"])
    return version


@transaction.atomic
def store_candidate(bundle: kernel.Bundle, by: str) -> BundleVersion:
    """A version to compare or to pin, which changes nothing for any tenant. A bundle's first is also its current."""
    if not Bundle.objects.filter(name=bundle.name).exists():
        return store(bundle, by).current
    _check_storable(bundle)
    if not BundleVersion.objects.filter(name=bundle.name, digest=bundle.digest, is_draft=False).exists():
        AuditEntry.note(by, "bundle.store", bundle.name, detail=f"version {bundle.digest[:8]}, not made current")
    return keep_version(bundle, by)


def _check_storable(bundle: kernel.Bundle) -> None:
    if bundle.name == kernel.PARENT and bundle.manifest.workflow:
        raise Refusal("application/manifest_invalid", "workflow: the parent cannot be a workflow")


@transaction.atomic
def store(bundle: kernel.Bundle, by: str) -> Bundle:
    """Make these files the current version. Installs that are not pinned get it with their next run."""
    _check_storable(bundle)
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


@transaction.atomic
def set_shared(stored: Bundle, is_shared: bool, by: str) -> None:
    """Tenants that have installed it keep it either way."""
    stored.shared = is_shared
    stored.save(update_fields=["shared"])
    AuditEntry.note(by, "bundle.share" if is_shared else "bundle.unshare", stored, detail="with every tenant")


@transaction.atomic
def delete(stored: Bundle, by: str) -> None:
    """With its installs. Its versions stay, since past runs name them."""
    if stored.shipped:
        raise Refusal("application/bundle_shipped", f"{stored} comes with Planter, so it cannot be deleted.", 409)
    AuditEntry.note(by, "bundle.delete", stored, detail="with its installs")
    stored.delete()


def available_to(tenants: Iterable[str]) -> QuerySet[Bundle]:
    """Those that are for everyone, and those that one of these tenants has."""
    installed = Install.objects.filter(tenant__in=list(tenants)).values("bundle")
    return Bundle.objects.filter(Q(shipped=True) | Q(shared=True) | Q(name__in=installed))


def visible_to(caller: Caller) -> QuerySet[Bundle]:
    if caller.is_admin:
        return Bundle.objects.all()
    return available_to(caller.tenants) if caller.tenants else Bundle.objects.none()


def find(name: str, among: QuerySet[Bundle] | None = None) -> Bundle:
    bundles = Bundle.objects.all() if among is None else among
    if stored := bundles.select_related("current").filter(name=name).first():
        return stored
    known = suggestion(name, bundles.values_list("name", flat=True))
    raise Refusal("application/bundle_unavailable", f"No bundle is called {name:.80}{known}.")


def versions_for(caller: Caller, tenant: str | None, name: str) -> QuerySet[BundleVersion]:
    """Those that may be listed, newest first. An earlier version may have been another team's, so a member gets only
    what Planter shipped and what the tenant has had."""
    saved = BundleVersion.objects.filter(name=name, is_draft=False).order_by("-id")
    if caller.is_admin:
        return saved
    return saved.filter(
        Q(created_by=SHIPPER)
        | Q(id__in=Bundle.objects.filter(name=name).values("current"))
        | Q(id__in=Install.objects.filter(tenant=tenant, bundle=name).values("version"))
        | Q(id__in=caller.runs().filter(tenant=tenant, bundle=name).values("setup__version"))
    )


def find_version(caller: Caller, tenant: str | None, name: str, digest: str) -> BundleVersion:
    """By its whole digest, which only someone who was shown it can know, or by the start of a listed one's."""
    digest = digest.strip().lower()
    found = list(BundleVersion.objects.filter(name=name, digest=digest))
    if not found and len(digest) >= SHORT_DIGEST:
        found = list(versions_for(caller, tenant, name).filter(digest__startswith=digest)[:2])
    if len(found) != 1:
        message = f"{name} has no version {digest:.80}. Give its digest, or at least its first {SHORT_DIGEST} digits."
        raise Refusal("application/version_unavailable", message)
    return found[0]


def install_as(caller: Caller, tenant: Tenant, name: str, config: Json, pin: BundleVersion | None = None) -> Install:
    """Only an administrator can give a tenant a bundle that is not for everyone. Not even a member of two can."""
    if not caller.is_admin:
        find(name, available_to([tenant.id]))
        if pin and pin.is_draft:
            raise Refusal("auth/admin_only", "That version is a draft. Only an administrator can save it.", 403)
    return install(tenant, name, config, caller.name, pin)


def install(tenant: Tenant, name: str, config: Json, by: str, pin: BundleVersion | None = None) -> Install:
    """Installing again replaces the settings and the pin. Call it outside a transaction, so that no run waits for the
    settings' check."""
    stored = find(name)
    check_installable((pin or stored.current).load(), config)
    with transaction.atomic():
        if pin and pin.is_draft:
            pin = store_candidate(pin.load(), by)
        AuditEntry.note(by, "bundle.install", name, tenant.id, f"pinned to version {pin.digest[:8]}" if pin else "")
        fields = {"config": config, "version": pin}
        return Install.objects.update_or_create(tenant=tenant, bundle=stored, defaults=fields)[0]


def check_installable(bundle: kernel.Bundle, config: Json) -> None:
    if bundle.name == kernel.PARENT:
        raise Refusal("application/bundle_unavailable", "The parent needs no install: start a session with no bundle.")
    if bundle.name == GATEWAY and not bundle.manifest.tool_names:
        message = "The gateway needs no install: turn it on, on the tenant's page."
        raise Refusal("application/bundle_unavailable", message)
    check_settings(bundle.prompt, bundle.settings_schema, config)


@transaction.atomic
def uninstall(installed: Install, by: str) -> None:
    AuditEntry.note(by, "bundle.uninstall", installed.bundle_id, installed.tenant_id)
    installed.delete()


def store_shipped() -> None:
    """Add the shipped bundles, and update those that no administrator has edited or replaced."""
    stored = {bundle.name: bundle for bundle in Bundle.objects.select_related("current").defer("current__files")}
    for manifest in sorted(SHIPPED_FOLDER.glob("*/skill.toml")):
        bundle = kernel.load_folder(manifest.parent)
        row = stored.get(bundle.name) or Bundle(name=bundle.name, shipped=True, playground=bundle.name != GATEWAY)
        if row.current_id is None or (row.current.created_by == SHIPPER and row.current.digest != bundle.digest):
            row.current = keep_version(bundle, SHIPPER)
            row.save()
