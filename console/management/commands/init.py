import re
import shlex
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from console.management import base
from runs.config.scaffold import new_bundle_files
from runs.kernel.errors import Refusal


class Command(base.Command):
    help = "Start a new bundle in a folder."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("folder", metavar="DIR", type=Path)

    def handle(self, *, folder: Path, **_: Any) -> None:
        name = re.sub(r"[^A-Za-z0-9._-]+", "-", folder.resolve().name).strip("._-")[:64] or "my-agent"
        files = new_bundle_files(name)
        for file in (*files, "ptc.json"):
            if (folder / file).exists():
                raise Refusal("request/exists", f"{folder / file} exists already. Nothing was written.")
        folder.mkdir(parents=True, exist_ok=True)
        for file, text in files.items():
            (folder / file).write_text(text, encoding="utf-8")
        where = shlex.quote(str(folder) if "/" in str(folder) else f"./{folder}")
        self.stdout.write(f"Wrote {' and '.join(files)} in {folder}. Edit them, then:\n")
        self.stdout.write(
            f"  planter validate {where}\n  planter run {where} 'What does this do?' --workspace demo:shop"
        )
