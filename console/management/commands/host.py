import json
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from console.management import base
from console.operations.doctor.findings import on_one_line
from console.operations.migrate import prepare_database
from runs.access import OPERATOR
from runs.config import policy
from runs.config.cost_ceiling import ceiling_in_words, ceiling_of
from runs.config.hazards import hazards_of
from runs.kernel.documents.host import read_host


class Command(base.Command):
    help = "Import or export the host document, ptc-host.json."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        actions.add_parser("import", help="replace the host policy").add_argument("file", metavar="FILE", type=Path)
        actions.add_parser("export", help="print the host policy, with a placeholder for each secret")

    def handle(self, *, file: Path | None = None, **_: Any) -> None:
        if file is None:
            prepare_database()
            self.stdout.write(json.dumps(policy.export(policy.revision()), indent=2))
            return
        host = read_host(file)
        prepare_database()
        saved = policy.save(host, OPERATOR.name, note=f"Imported from {file.name!r}")
        self.stdout.write(f"Saved as revision {saved.number}. Live runs keep the limits that they started with.")
        if not ceiling_of(host) and (words := ceiling_in_words(host)):
            self.stdout.write(f"{words} The key limits.llm_cost_microusd sets one.")
        for hazard in hazards_of(host):
            self.stdout.write(on_one_line(f"Warning: {hazard}"))
