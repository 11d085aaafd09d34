import json
import sys
from collections import Counter
from dataclasses import asdict
from typing import Any

from django.core.management.base import CommandParser

from console.management import base
from console.operations.doctor import examine
from console.operations.doctor.findings import lines_of
from runs.timeline.formats import plural


class Command(base.Command):
    help = "Check this installation, and name the fix for each fault. It changes no stored data."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--connect", action="store_true", help="also reach each model and tool server; no tokens are spent"
        )
        parser.add_argument("--json", action="store_true", dest="as_json")

    def handle(self, *, connect: bool, as_json: bool, **_: Any) -> None:
        checks = examine(connect=connect)
        count = Counter(check.status for check in checks)
        if as_json:
            self.stdout.write(json.dumps({"ok": not count["failed"], "checks": [*map(asdict, checks)]}, indent=2))
        else:
            tally = f"{plural(count['failed'], 'failure')}, {plural(count['warning'], 'warning')}."
            more = "" if connect else " No provider was contacted: `planter doctor --connect` does that."
            self.stdout.write(f"{lines_of(checks, self.style)}\n\n{tally}{more}")
        if count["failed"]:
            sys.exit(1)
