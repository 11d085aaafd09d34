"""Pinning a tenant's install to a compared version, and undoing that."""

from runs.access import Caller, not_found
from runs.config import bundles
from runs.kernel.documents.bundle import PARENT
from runs.kernel.errors import Refusal
from runs.models import Bundle, BundleVersion, Comparison, Install, Variant


def install_of(comparison: Comparison, bundle: str) -> Install | None:
    return (
        Install.objects.select_related("version", "bundle__current")
        .filter(tenant=comparison.tenant_id, bundle=bundle)
        .first()
    )


def why_not(caller: Caller, comparison: Comparison, variant: Variant) -> str | None:
    """Why this person cannot promote the variant."""
    name = variant.version.name
    if comparison.tenant_id is None:
        return "This comparison is for no tenant, so there is no install to pin."
    if name == PARENT:
        return "The parent has no install to pin."
    if variant.version.is_draft and not caller.is_admin:
        return "Only an administrator can promote a draft."
    if not (caller.is_admin or bundles.available_to([comparison.tenant_id]).filter(name=name).exists()):
        return f"Only an administrator can install {name}."
    return None


def promote(caller: Caller, comparison: Comparison, letter: str) -> Install:
    """No other tenant is affected, and the install keeps its settings."""
    variant = next((each for each in comparison.variants.all() if each.letter == letter), None)
    if variant is None:
        raise not_found("variant")
    if reason := why_not(caller, comparison, variant):
        raise Refusal("comparison/not_promotable", reason, 409)
    assert comparison.tenant
    version = variant.version
    if not Bundle.objects.filter(name=version.name).exists():
        version = bundles.store_candidate(version.load(), caller.name)
    before = install_of(comparison, version.name)
    if before and before.version_id == version.id:
        return before
    installed = bundles.install_as(caller, comparison.tenant, version.name, before.config if before else {}, version)
    comparison.promotion = {
        "variant": variant.number,
        "by": caller.name,
        "was_installed": before is not None,
        "earlier_pin": before.version_id if before else None,
    }
    comparison.save(update_fields=["promotion"])
    return installed


def promoted(comparison: Comparison) -> Variant | None:
    """The variant that was last promoted from here, while the install is still pinned to it."""
    if not comparison.promotion:
        return None
    variant = comparison.variants.select_related("version").get(number=comparison.promotion["variant"])
    installed = install_of(comparison, variant.version.name)
    return variant if installed and installed.version_id == variant.version_id else None


def roll_back(caller: Caller, comparison: Comparison) -> Install | None:
    """Put the install back as it was before that promotion. None if there was none then."""
    variant = promoted(comparison)
    installed = install_of(comparison, variant.version.name) if variant else None
    if installed is None or comparison.promotion is None:
        message = "There is nothing to roll back: nothing was promoted from here, or the install has changed since."
        raise Refusal("comparison/not_promoted", message, 409)
    restored = None
    if comparison.promotion["was_installed"]:
        pin = BundleVersion.objects.filter(id=comparison.promotion["earlier_pin"]).first()
        restored = bundles.install_as(caller, installed.tenant, installed.bundle_id, installed.config, pin)
    else:
        bundles.uninstall(installed, caller.name)
    comparison.promotion = None
    comparison.save(update_fields=["promotion"])
    return restored
