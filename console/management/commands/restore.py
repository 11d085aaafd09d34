from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from console.management import base
from console.operations.backup.restore import restore_backup
from runs.timeline.formats import plural


class Command(base.Command):
    help = "Bring a backup back. Stop Planter first."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path, help="made by `planter backup`")
        parser.add_argument("--replace", action="store_true", help="set the present data aside, if there is any")

    def handle(self, *, file: Path, replace: bool, **_: Any) -> None:
        restored = restore_backup(file.expanduser(), replace=replace)
        self.stdout.write(f"Restored the backup of {restored.manifest.made_at:%Y-%m-%d %H:%M} UTC.")
        if restored.lost:
            self.stdout.write(f"Closed as lost: {plural(restored.lost, 'run')} that had not ended by then.")
        if restored.kept_withdrawals:
            self.stdout.write("Keys, memberships and users that were withdrawn since then stay withdrawn.")
        else:
            self.stdout.write("No later data is here, so any keys and users withdrawn since then work again.")
        if restored.aside:
            self.stdout.write(f"The data that was here is in {restored.aside}. Delete it when you are sure.")
