"""Finding the bundle in what was uploaded: its files, its folder, or a zip of either."""

import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest

from runs.kernel.documents import bundle as kernel
from runs.kernel.documents.manifest import INVALID, PARSERS
from runs.kernel.documents.parsing import MAX_FILE_BYTES, decode_text
from runs.kernel.errors import Refusal

Entries = list[tuple[str, Callable[[], bytes]]]  # Each file's path as it came, and how to read it.
_LITTER = {"__macosx", "__pycache__", "desktop.ini", "thumbs.db"}


class Found(NamedTuple):
    files: dict[str, str]
    folder_name: str
    left_out: list[str]


def read_upload(request: HttpRequest) -> Found:
    files, folder = request.FILES.getlist("files"), request.FILES.getlist("folder")
    if bool(files) == bool(folder):
        raise Refusal(INVALID, "Choose either the bundle's folder, or its files, or a zip.")
    zips = [upload for upload in files if str(upload.name).lower().endswith(".zip")]
    if zips and len(files) > 1:
        raise Refusal(INVALID, f"{zips[0].name}: upload a zip alone, one at a time.")
    if zips:
        return _unzip(zips[0])
    # Django keeps only a file's name, so the page's script sends the paths within a folder beside them.
    uploads, paths = files or folder, request.POST.getlist("path")
    if files or len(paths) != len(folder):
        paths = [str(upload.name) for upload in uploads]
    return _find_bundle([(path, upload.read) for path, upload in zip(paths, uploads, strict=True)], "")


def _unzip(upload: UploadedFile[Any]) -> Found:
    try:
        with zipfile.ZipFile(upload) as archive:
            entries: Entries = [(member.filename, partial(_unpack, archive, member)) for member in archive.infolist()]
            return _find_bundle(entries, str(upload.name)[: -len(".zip")])
    except (zipfile.BadZipFile, RuntimeError, EOFError, OSError, UnicodeError, zlib.error) as error:
        raise Refusal(INVALID, f"{upload.name}: cannot be unzipped: {error}") from None


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    with archive.open(member) as file:
        return file.read(MAX_FILE_BYTES + 1)


def _find_bundle(entries: Entries, outer_name: str) -> Found:
    readers: dict[PurePosixPath, Callable[[], bytes]] = {}
    for written, read in entries:
        path = PurePosixPath(written.replace("\\", "/"))
        if written.endswith(("/", "\\")) or _is_litter(path):
            continue
        if path in readers:
            raise Refusal(INVALID, f"{path}: is there twice. Upload one bundle at a time.")
        readers[path] = read
    root = _root_of(list(readers))
    inside = {str(path.relative_to(root)): read for path, read in readers.items() if path.is_relative_to(root)}
    used = set()

    def text_of(name: str) -> str:
        used.add(name)
        return decode_text(inside[name](), name, INVALID)

    files = kernel.gather_files(inside, lambda name: text_of(name) if name in inside else None)
    return Found(files, root.name or outer_name, sorted(inside.keys() - used))


def _is_litter(path: PurePosixPath) -> bool:
    return any(part.startswith(".") or part.lower() in _LITTER for part in path.parts)


def _root_of(paths: list[PurePosixPath]) -> PurePosixPath:
    marks = (*PARSERS, kernel.PROMPT_FILE)
    roots = sorted({path.parent for path in paths if kernel.meant_name(path.name) in marks})
    if len(roots) > 1:
        folders = ", ".join(f"{root}/" for root in roots[:10])
        raise Refusal(INVALID, f"This holds {len(roots)} bundles, in {folders}. Upload one at a time.")
    if roots:
        return roots[0]
    return min((path.parent for path in paths), key=lambda folder: len(folder.parts), default=PurePosixPath())
