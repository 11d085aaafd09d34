from typing import Any

from django.core.management.base import CommandParser
from django.db import transaction

from console.management import base
from console.operations.migrate import prepare_database
from runs.access import OPERATOR
from runs.config import bundles, tenants
from runs.kernel.documents.parsing import Fault, parse_json
from runs.kernel.errors import Refusal
from runs.kernel.text import Json
from runs.models import Install, Tenant


class Command(base.Command):
    help = "Store a bundle, and install it for a tenant. A tenant that does not exist is made."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("bundle", metavar="BUNDLE", help="a folder, or a stored bundle's name")
        parser.add_argument("--tenant", required=True, metavar="T")
        parser.add_argument("--config", metavar="JSON", help="the install's settings (default: those that it has)")
        pinning = parser.add_mutually_exclusive_group()
        pinning.add_argument(
            "--pin",
            nargs="?",
            const="",
            metavar="DIGEST",
            help="keep this tenant on these files, or on the version given, and change nothing for other tenants",
        )
        pinning.add_argument("--follow", action="store_true", help="unpin, and follow the current version again")

    def handle(self, *, bundle: str, tenant: str, config: str | None, pin: str | None, follow: bool, **_: Any) -> None:
        prepare_database()
        loaded = base.read_bundle(bundle)
        earlier = Install.objects.filter(tenant=tenant, bundle=loaded.name).first()
        if pin:
            loaded = bundles.find_version(OPERATOR, tenant, loaded.name, pin).load()
        elif pin is None and earlier and earlier.version and not follow:
            message = f"{tenant} is pinned to {earlier.version}. Add --pin to move the pin, or --follow to remove it."
            raise Refusal("application/version_pinned", message)
        settings = _settings(config) if config else earlier.config if earlier else {}
        bundles.check_installable(loaded, settings)
        with transaction.atomic():
            known = Tenant.objects.filter(id=tenant).first()
            owner = known or tenants.create_tenant(tenant, OPERATOR.name)
            key = None if known else tenants.issue_key(owner, OPERATOR.name)
            if pin is None:
                bundles.store(loaded, OPERATOR.name)
            version = None if pin is None else bundles.store_candidate(loaded, OPERATOR.name)
        if key:
            self.stdout.write(f"Made the tenant {tenant}. Its API key is shown only now: {key}")
        bundles.install(owner, loaded.name, settings, OPERATOR.name, version)
        which = "pinned to version" if version else "version"
        self.stdout.write(f"Installed {loaded.name} ({which} {loaded.digest[:8]}) for {tenant}.")


def _settings(text: str) -> Json:
    try:
        settings = parse_json(text)
    except Fault as fault:
        raise Refusal("application/config_invalid", f"--config: {fault}") from None
    if not isinstance(settings, dict):
        raise Refusal("application/config_invalid", "--config: must be a JSON object")
    return settings
