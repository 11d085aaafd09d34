from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from console.management import base
from console.operations.backup.save import save_backup


class Command(base.Command):
    help = "Save the database, the secret key and the private workspace copies to one file. Planter may be running."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path, help="such as planter.tar.gz")
        parser.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")

    def handle(self, *, file: Path, overwrite: bool, **_: Any) -> None:
        file = file.expanduser()
        for path in save_backup(file, overwrite=overwrite):
            self.stderr.write(f"Left out {path!r}, which cannot be read.")
        self.stdout.write(f"Saved {file} ({file.stat().st_size / 1e6:.2f} MB). It holds credentials: keep it private.")
