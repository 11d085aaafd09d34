"""Looking at bundles, and installing them."""

import difflib
from urllib.parse import urlencode

from django.conf import settings
from django.contrib import messages
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from console.views.base import administrators_only, signed_in, tenants_of
from console.views.bundles.fitness import fault_of, faults_of, installs_with_faults
from console.views.bundles.settings_form import SettingsForm
from runs.access import caller_of, not_found
from runs.config import bundles as library
from runs.config import policy
from runs.kernel.documents import bundle as kernel
from runs.kernel.documents.host import Host
from runs.kernel.errors import Refusal
from runs.kernel.limits.catalog import CATALOG
from runs.kernel.limits.units import spell
from runs.kernel.terms.preview import DECIDED_BY, preview_limits
from runs.kernel.text import Json
from runs.models import Bundle, BundleVersion, Controls, Install, Tenant


def visible_bundle(request: HttpRequest, name: str) -> Bundle:
    return get_object_or_404(library.visible_to(caller_of(request)).select_related("current"), name=name)


def announce_current(request: HttpRequest, bundle: kernel.Bundle, verb: str) -> HttpResponse:
    news = f"{verb} {bundle.name}. Version {bundle.digest[:8]} is current"
    if faults_of(bundle):
        messages.warning(request, f"{news}, but runs of it will be refused, as shown below.")
    else:
        messages.success(request, f"{news}. Live runs keep the one that they started with.")
    return redirect("bundle", bundle.name)


@signed_in
def bundle_list(request: HttpRequest) -> HttpResponse:
    host, installed_for = policy.host_in_force(), dict[str, list[str]]()
    for name, tenant in _installs(request).values_list("bundle", "tenant"):
        installed_for.setdefault(name, []).append(tenant)
    bundles = [
        {"row": row, "tenants": installed_for.get(row.name)} | _under_policy(row.current.load(), host)
        for row in library.visible_to(caller_of(request)).select_related("current")
    ]
    return render(
        request, "console/bundles.html", {"bundles": bundles, "playground_open": Controls.current().playground_open}
    )


@signed_in
def bundle_page(request: HttpRequest, name: str) -> HttpResponse:
    row = visible_bundle(request, name)
    versions = BundleVersion.objects.filter(name=name, is_draft=False).order_by("-id")
    if not request.user.is_superuser:  # An earlier version may have been another team's.
        versions = versions.filter(id=row.current_id)
    shown = get_object_or_404(versions, digest=request.GET["version"]) if "version" in request.GET else row.current
    context = _under_policy(shown.load(), policy.host_in_force()) | {
        "row": row,
        "shown": shown,
        "versions": versions.defer("files")[:50],
        "installs": installs_with_faults(_installs(request).filter(bundle=row).order_by("tenant")),
        "playground_open": Controls.current().playground_open,
        "tenants": _may_install_for(request, row),
    }
    if shown != row.current:
        context |= {"changes": _changes(shown, row.current), "faults": faults_of(shown.load())}
    return render(request, "console/bundle.html", context)


@require_POST
@administrators_only
def change(request: HttpRequest, name: str) -> HttpResponse:
    """Go back to an earlier version, or say who may use the bundle."""
    row, by = visible_bundle(request, name), request.user.get_username()
    if digest := request.POST.get("version"):
        if request.POST.get("replacing", row.current.digest) != row.current.digest:
            newer = f"{row.current.created_by} saved another version meanwhile"
            messages.warning(request, f"Not changed yet: {newer}. This now shows what going back would undo.")
            return redirect(f"{reverse('bundle', args=[name])}?{urlencode({'version': digest})}")
        bundle = get_object_or_404(BundleVersion, name=name, digest=digest, is_draft=False).load()
        library.store(bundle, by)
        return announce_current(request, bundle, "Restored")
    if "shared" in request.POST:
        library.set_shared(row, request.POST["shared"] == "1", by)
    if "playground" in request.POST:
        library.set_open_to_visitors(row, request.POST["playground"] == "1", by)
    return redirect("bundle", name)


@require_POST
@administrators_only
def delete(request: HttpRequest, name: str) -> HttpResponse:
    library.delete(visible_bundle(request, name), request.user.get_username())
    messages.success(request, f"The bundle {name} is deleted. Its past runs keep their files.")
    return redirect("bundles")


@signed_in
def install(request: HttpRequest, name: str) -> HttpResponse:
    row, caller = visible_bundle(request, name), caller_of(request)
    if (tenant := _may_install_for(request, row).filter(id=request.GET.get("tenant")).first()) is None:
        raise not_found("tenant")
    installed = Install.objects.filter(tenant=tenant, bundle=row).first()
    if "uninstall" in request.POST:
        if installed:
            library.uninstall(installed, caller.name)
        messages.success(request, f"{name} is no longer installed for {tenant}.")
        return redirect("bundle", name) if caller.is_admin else redirect("bundles")  # A member may see it no more.
    if installed and "pin" in request.POST:
        digest = request.POST["pin"]
        pin = library.find_version(caller, tenant.id, name, digest) if digest else None
        return _installed(request, library.install_as(caller, tenant, name, installed.config, pin))
    version = installed.in_use if installed else row.current
    form = SettingsForm(version.load(), request.POST or None, installed.config if installed else {})
    form.audited = Q(action="bundle.install", subject=name, tenant=tenant.id)
    if "save" in request.POST and form.is_valid() and not installed:
        form.add_error(None, "Not saved: it was uninstalled while you were working on it. You can install it again.")
    if form.is_valid():
        try:
            pin = installed.version if installed else None
            return _installed(request, library.install_as(caller, tenant, name, form.settings, pin))
        except Refusal as refusal:
            field, _, problem = refusal.message.removeprefix("config.").partition(": ")
            form.add_error(*(field, problem) if field in form.fields else (None, refusal.message))
    context = {"row": row, "tenant": tenant, "form": form, "installed": installed, "version": version}
    context["versions"] = library.versions_for(caller, tenant.id, name).defer("files")
    return render(request, "console/install.html", context)


def _installed(request: HttpRequest, install: Install) -> HttpResponse:
    news = f"{install.bundle_id} is installed for {install.tenant_id}"
    if install.version:
        news += f", pinned to version {install.version.digest[:8]}"
    if fault := fault_of(install, install.in_use.load(), policy.host_in_force()):
        messages.warning(request, f"{news}, but its runs will be refused: {fault.message}")
    else:
        messages.success(request, f"{news}.")
    return redirect("bundle", install.bundle_id)


def _may_install_for(request: HttpRequest, row: Bundle) -> QuerySet[Tenant]:
    tenants = tenants_of(request)
    return tenants if request.user.is_superuser or row.shipped or row.shared else tenants.filter(installs__bundle=row)


def _installs(request: HttpRequest) -> QuerySet[Install]:
    return Install.objects.filter(tenant__in=tenants_of(request))


def _under_policy(bundle: kernel.Bundle, host: Host) -> Json:
    try:
        effective = preview_limits(bundle, host, read_only=settings.PLNT.read_only)
    except Refusal as refusal:
        return {"bundle": bundle, "refusal": refusal}
    limits = [
        (CATALOG[name], spell(CATALOG[name], each.value), each.source, DECIDED_BY[each.source])
        for name, each in effective.items()
    ]
    return {"bundle": bundle, "limits": sorted(limits, key=lambda limit: limit[2] in ("default", "off"))}


def _changes(old: BundleVersion, new: BundleVersion) -> str:
    def lines(version: BundleVersion, file: str) -> list[str]:
        return str(version.files.get(file, "")).splitlines()[:2000]

    files = sorted(old.files.keys() | new.files.keys())
    return "\n".join(
        line for f in files for line in difflib.unified_diff(lines(old, f), lines(new, f), f, f, lineterm="")
    )
