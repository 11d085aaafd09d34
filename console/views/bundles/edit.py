"""Writing and uploading bundles. Nothing is stored until it is valid."""

import zipfile
import zlib
from pathlib import PurePosixPath
from typing import Any

from django.contrib import messages
from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from console.views.base import administrators_only
from console.views.bundles.pages import stored_bundle
from runs.access import caller_of
from runs.config import bundles as library
from runs.config import policy
from runs.config.scaffold import new_bundle_files
from runs.kernel.documents import bundle as kernel
from runs.kernel.documents.manifest import INVALID
from runs.kernel.documents.parsing import MAX_FILE_BYTES, decode_text
from runs.kernel.errors import Refusal
from runs.kernel.terms.preview import preview_limits
from runs.models import Bundle

OPTIONAL_FILES = ("skill.toml", "ptc.json", "prompt.md", "workflow.py", "config_schema.json")
_FIELD = "file:"


@administrators_only
def edit(request: HttpRequest, name: str | None = None) -> HttpResponse:
    row = stored_bundle(name) if name else None
    if request.method != "POST":
        return _editor(request, row, row.current.files if row else new_bundle_files("my-agent"))
    files = {
        key.removeprefix(_FIELD): text
        for key, text in request.POST.dict().items()
        if key.startswith(_FIELD) and text.strip()
    }
    try:
        bundle = kernel.load_bundle(files, name)
        warning = _would_be_refused(bundle)
        if "check" in request.POST:
            return render(request, "console/bundle_check.html", {"bundle": bundle, "warning": warning})
        _store_unless_changed(bundle, request.POST.get("based_on", ""), caller_of(request).name, is_new=row is None)
    except Refusal as refusal:
        if "check" in request.POST:
            return render(request, "console/bundle_check.html", {"refusal": refusal})
        return _editor(request, row, files, refusal)
    return _saved(request, bundle)


@require_POST
@administrators_only
def upload(request: HttpRequest) -> HttpResponse:
    """A bundle's files, or a zip of its folder."""
    uploads = request.FILES.getlist("files")
    try:
        files, folder_name = _read(uploads)
        bundle = kernel.load_bundle(files, request.POST.get("name", "").strip() or None, folder_name=folder_name)
        library.store(bundle, caller_of(request).name)
    except Refusal as refusal:
        messages.error(request, f"Nothing was stored. {refusal.message}")
        return redirect("bundles")
    return _saved(request, bundle)


def _editor(
    request: HttpRequest, row: Bundle | None, files: dict[str, str], refusal: Refusal | None = None
) -> HttpResponse:
    # After being told of someone else's save, saving again is a knowing choice.
    based_on = request.POST.get("based_on") if refusal and refusal.status != 409 else row and row.current.digest
    context = {
        "row": row,
        "files": files,
        "absent": [f for f in OPTIONAL_FILES if f not in files],
        "refusal": refusal,
        "based_on": based_on,
    }
    return render(request, "console/bundle_edit.html", context, status=refusal.status if refusal else 200)


@transaction.atomic
def _store_unless_changed(bundle: kernel.Bundle, based_on: str, by: str, *, is_new: bool) -> None:
    stored = Bundle.objects.select_for_update().filter(name=bundle.name).first()
    if stored and is_new:
        raise Refusal("request/exists", f"A bundle called {bundle.name} exists already. Change meta.name.", 409)
    if stored and stored.current.digest != based_on:
        message = f"{stored.current.created_by} saved another version meanwhile. Saving again replaces it."
        raise Refusal("request/changed", message, 409)
    library.store(bundle, by)


def _would_be_refused(bundle: kernel.Bundle) -> Refusal | None:
    try:
        preview_limits(bundle, policy.host_in_force())
    except Refusal as refusal:
        return refusal
    return None


def _saved(request: HttpRequest, bundle: kernel.Bundle) -> HttpResponse:
    messages.success(request, f"Saved {bundle.name} as version {bundle.digest[:8]}.")
    return redirect("bundle", bundle.name)


def _read(uploads: "list[UploadedFile[Any]]") -> tuple[dict[str, str], str]:
    """The files, and the name of the folder that they came in."""
    if not uploads:
        raise Refusal(INVALID, "Choose the bundle's files, or a zip of its folder.")
    if len(uploads) == 1 and (name := uploads[0].name or "").lower().endswith(".zip"):
        return _unzip(uploads[0], name[:-4])
    return {upload.name or "": decode_text(upload.read(), upload.name, INVALID) for upload in uploads}, ""


def _unzip(upload: Any, zip_name: str) -> tuple[dict[str, str], str]:
    try:
        with zipfile.ZipFile(upload) as archive:
            paths = {PurePosixPath(member.filename): member for member in archive.infolist()}
            marked = [path.parent for path in paths if path.name in OPTIONAL_FILES]
            root = min(marked, key=lambda path: len(path.parts), default=PurePosixPath())

            def read(name: str) -> str | None:
                if root / name not in paths:
                    return None
                with archive.open(paths[root / name]) as member:
                    return decode_text(member.read(MAX_FILE_BYTES + 1), name, INVALID)

            return kernel.gather_files(read), root.name or zip_name
    except (zipfile.BadZipFile, RuntimeError, EOFError, zlib.error) as error:
        raise Refusal(INVALID, f"{upload.name}: cannot be unzipped: {error}") from None
