"""Writing and uploading bundles. Nothing is stored until it is valid, and nothing breaks runs unannounced."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.contrib import messages
from django.db import transaction
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from console.views.base import administrators_only
from console.views.bundles.fitness import faults_of
from console.views.bundles.pages import announce_current, visible_bundle
from console.views.bundles.uploads import read_upload
from console.views.guarded_form import GuardedForm
from runs.config import bundles as library
from runs.config.scaffold import new_bundle_files
from runs.kernel.documents import bundle as kernel
from runs.kernel.errors import Refusal
from runs.kernel.text import Json, digest
from runs.models import Bundle

_FIELD = "file:"


class FilesForm(GuardedForm, forms.Form):
    def __init__(self, row: Bundle | None, data: Mapping[str, Any] | None = None) -> None:
        stored = row.current.files if row else new_bundle_files("my-agent")
        super().__init__(data, initial=_as_fields(stored))
        sent = [key.removeprefix(_FIELD) for key in data or () if key.startswith(_FIELD)]
        for name in (*kernel.KNOWN_FILES, "workflow.py", *stored, *sent):
            self.fields[_FIELD + name] = forms.Field(label=name, required=False)
        self.audited = Q(action="bundle.store", subject=row.name) if row else None

    @property
    def texts(self) -> dict[str, str]:
        """The files that are not empty."""
        values = {str(field.label): field.value() or "" for field in self}
        return {name: text for name, text in values.items() if text.strip()}


def _as_fields(files: Mapping[str, str]) -> dict[str, str]:
    return {_FIELD + name: text for name, text in files.items()}


@administrators_only
def edit(request: HttpRequest, name: str | None = None) -> HttpResponse:
    row = visible_bundle(request, name) if name else None
    if request.method != "POST":
        return _editor(request, row, FilesForm(row))
    form = FilesForm(row, request.POST)
    if "check" in request.POST:
        return render(request, "console/bundle_check.html", _check(form, name))
    if not form.is_valid():
        return _editor(request, row, form, status=409)
    verdict = _check(form, name)
    if "refusal" in verdict:
        return _editor(request, row, form, verdict, 422)
    if row and "candidate" in request.POST:
        return _keep_as_candidate(request, verdict["bundle"])
    if _breaks_runs(row, verdict["faults"]) and request.POST.get("despite") != digest(verdict["faults"]):
        return _ask_first(request, row, form, verdict["faults"])
    try:
        _store_over(row, verdict["bundle"], request.user.get_username())
    except Refusal as refusal:
        return _editor(request, row, form, {"refusal": refusal}, refusal.status)
    return announce_current(request, verdict["bundle"], "Saved")


@require_POST
@administrators_only
def upload(request: HttpRequest) -> HttpResponse:
    try:
        found = read_upload(request)
        name = request.POST.get("name", "").strip() or None
        bundle = kernel.load_bundle(found.files, name, folder_name=found.folder_name)
        row, faults = Bundle.objects.filter(name=bundle.name).first(), faults_of(bundle)
        if _breaks_runs(row, faults):
            return _ask_first(request, row, FilesForm(row, _as_fields(bundle.files)), faults)
        library.store(bundle, request.user.get_username())
    except Refusal as refusal:
        messages.error(request, f"Nothing was stored. {refusal.message}")
        return redirect("bundles")
    response = announce_current(request, bundle, "Replaced" if row else "Saved")
    if found.left_out:
        messages.info(request, f"Left out, since the bundle does not use them: {', '.join(found.left_out):.300}")
    return response


def _keep_as_candidate(request: HttpRequest, bundle: kernel.Bundle) -> HttpResponse:
    version = library.store_candidate(bundle, request.user.get_username())
    messages.success(request, f"Kept {version} as a candidate. Nothing changes for a tenant until it is promoted.")
    variants = urlencode({"variant": [bundle.name, f"{bundle.name}@{bundle.digest}"]}, doseq=True)
    return redirect(f"{reverse('comparison-new')}?{variants}")


def _check(form: FilesForm, name: str | None) -> Json:
    try:
        bundle = kernel.load_bundle(form.texts, name)
    except Refusal as refusal:
        return {"refusal": refusal}
    return {"bundle": bundle, "faults": faults_of(bundle)}


def _breaks_runs(row: Bundle | None, faults: list[str]) -> bool:
    return bool(row and set(faults) - set(faults_of(row.current.load())))


def _ask_first(request: HttpRequest, row: Bundle | None, form: FilesForm, faults: list[str]) -> HttpResponse:
    return _editor(request, row, form, {"faults": faults, "despite": digest(faults)}, 409)


def _editor(
    request: HttpRequest, row: Bundle | None, form: FilesForm, verdict: Json | None = None, status: int = 200
) -> HttpResponse:
    files = form.texts
    absent = [field.label for field in form if field.label not in files]
    context = {"row": row, "form": form, "files": files, "absent": absent} | (verdict or {})
    return render(request, "console/bundle_edit.html", context, status=status)


@transaction.atomic
def _store_over(row: Bundle | None, bundle: kernel.Bundle, by: str) -> None:
    """The checks took a while and held no lock, so this looks again at what is stored."""
    stored = Bundle.objects.select_for_update().filter(name=bundle.name).first()
    if stored and row is None:
        raise Refusal("request/exists", f"A bundle called {bundle.name} exists already. Change meta.name.", 409)
    if stored and row and stored.current_id != row.current_id:
        raise Refusal("request/changed", "Someone saved this bundle at the same moment. Save again to see how.", 409)
    library.store(bundle, by)
