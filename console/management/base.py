"""What Planter's commands share."""

from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from console.operations.migrate import has_database
from runs.config import bundles
from runs.kernel.documents.bundle import Bundle, load_folder
from runs.kernel.errors import Refusal
from runs.kernel.text import clean

_DJANGO_OPTIONS = {
    "--version",
    "--verbosity",
    "--settings",
    "--pythonpath",
    "--traceback",
    "--no-color",
    "--force-color",
}


class Command(BaseCommand):
    requires_system_checks: list[str] = []
    suppressed_base_arguments = _DJANGO_OPTIONS

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser = super().create_parser(prog_name, subcommand, **kwargs)
        parser.register("type", None, clean)  # Bytes that are not UTF-8 reach Python as unpaired surrogates.
        return parser


def is_folder(bundle: str) -> bool:
    """Whether a command's BUNDLE means a folder rather than a stored bundle's name."""
    marks = "skill.toml", "ptc.json", "prompt.md"
    return "/" in bundle or bundle in (".", "..") or any(Path(bundle, mark).exists() for mark in marks)


def read_bundle(bundle: str) -> Bundle:
    """Stores nothing."""
    if is_folder(bundle):
        return load_folder(Path(bundle).expanduser())
    try:
        return bundles.find(bundle).current.load() if has_database() else load_folder(bundles.SHIPPED_FOLDER / bundle)
    except Refusal:
        if Path(bundle).exists() or not has_database():
            return load_folder(Path(bundle))
        raise


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
