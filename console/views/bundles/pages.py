"""Looking at bundles, and installing them."""

import difflib

from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from console.views.base import administrators_only, signed_in, tenants_of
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
from runs.models import Bundle, BundleVersion, Install


def stored_bundle(name: str) -> Bundle:
    return get_object_or_404(Bundle.objects.select_related("current"), name=name)


@signed_in
def bundle_list(request: HttpRequest) -> HttpResponse:
    host, installed_for = policy.host_in_force(), dict[str, list[str]]()
    for name, tenant in _installs(request).values_list("bundle", "tenant"):
        installed_for.setdefault(name, []).append(tenant)
    bundles = [
        {"row": row, "tenants": installed_for.get(row.name)} | _under_policy(row.current.load(), host)
        for row in Bundle.objects.select_related("current")
    ]
    return render(request, "console/bundles.html", {"bundles": bundles})


@signed_in
def bundle_page(request: HttpRequest, name: str) -> HttpResponse:
    row = stored_bundle(name)
    versions = BundleVersion.objects.filter(name=name).order_by("-id")
    shown = get_object_or_404(versions, digest=request.GET["version"]) if "version" in request.GET else row.current
    context = _under_policy(shown.load(), policy.host_in_force()) | {
        "row": row,
        "shown": shown,
        "changes": _changes(shown, row.current),
        "versions": versions.defer("files")[:50],
        "installs": _installs(request).filter(bundle=row),
        "tenants": tenants_of(request),
    }
    return render(request, "console/bundle.html", context)


@require_POST
@administrators_only
def change(request: HttpRequest, name: str) -> HttpResponse:
    """Go back to an earlier version, or open the bundle to the playground, or close it."""
    row, by = stored_bundle(name), caller_of(request).name
    if digest := request.POST.get("version"):
        library.store(get_object_or_404(BundleVersion, name=name, digest=digest).load(), by)
        messages.success(
            request, f"Version {digest[:8]} is current again. Live runs keep the one that they started with."
        )
    else:
        library.set_open_to_visitors(row, request.POST.get("playground") == "1", by)
    return redirect("bundle", name)


@signed_in
def install(request: HttpRequest, name: str) -> HttpResponse:
    row, by = stored_bundle(name), caller_of(request).name
    if (tenant := tenants_of(request).filter(id=request.GET.get("tenant")).first()) is None:
        raise not_found("tenant")
    installed = Install.objects.filter(tenant=tenant, bundle=row).first()
    if installed and "uninstall" in request.POST:
        library.uninstall(installed, by)
        messages.success(request, f"{name} is no longer installed for {tenant}.")
        return redirect("bundle", name)
    form = SettingsForm(row.current.load(), request.POST or None, installed.config if installed else {})
    if form.is_valid():
        try:
            library.install(tenant, name, form.settings, by)
        except Refusal as refusal:
            field, _, problem = refusal.message.removeprefix("config.").partition(": ")
            form.add_error(*(field, problem) if field in form.fields else (None, refusal.message))
        else:
            messages.success(request, f"{name} is installed for {tenant}.")
            return redirect("bundle", name)
    return render(request, "console/install.html", {"row": row, "tenant": tenant, "form": form, "installed": installed})


def _installs(request: HttpRequest) -> QuerySet[Install]:
    return Install.objects.filter(tenant__in=tenants_of(request))


def _under_policy(bundle: kernel.Bundle, host: Host) -> Json:
    try:
        effective = preview_limits(bundle, host)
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
