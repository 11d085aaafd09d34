import json
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser

from console.management import base
from console.operations.migrate import has_database
from runs.config import policy
from runs.kernel.documents.host import Host, parse_host, read_host
from runs.kernel.limits.catalog import CATALOG
from runs.kernel.limits.units import spell
from runs.kernel.terms.preview import DECIDED_BY, preview_limits


class Command(base.Command):
    help = "Check a bundle against the host policy, and print each effective limit and what decided it."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("bundle", metavar="DIR", help="a folder, or a stored bundle's name")
        parser.add_argument(
            "--host", type=Path, metavar="FILE", help="a ptc-host.json to use in place of the stored one"
        )
        parser.add_argument("--json", action="store_true", dest="as_json")

    def handle(self, *, bundle: str, host: Path | None, as_json: bool, **_: Any) -> None:
        loaded = base.read_bundle(bundle)
        effective = preview_limits(loaded, self._host(host), read_only=settings.PLNT.read_only)
        if as_json:
            report = {
                "name": loaded.name,
                "digest": loaded.digest,
                "manifest": loaded.manifest.model_dump(by_alias=True),
            }
            self.stdout.write(json.dumps(report | {"limits": {k: vars(v) for k, v in effective.items()}}, indent=2))
            return
        rows = [
            [name, str(limit.value or "-"), spell(CATALOG[name], limit.value), DECIDED_BY[limit.source]]
            for name, limit in effective.items()
        ]
        self.stdout.write(base.table([["LIMIT", "VALUE", "", "DECIDED BY"], *rows]))
        self.stdout.write(f"\n{loaded.name} is valid (version {loaded.digest[:8]}).")

    def _host(self, file: Path | None) -> Host:
        if file:
            return read_host(file)
        return parse_host(policy.export(policy.revision()) if has_database() else {"install": {}})
