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

    def handle(self, *, bundle: str, tenant: str, config: str | None, **_: Any) -> None:
        prepare_database()
        loaded = base.read_bundle(bundle)
        earlier = Install.objects.filter(tenant=tenant, bundle=loaded.name).first()
        settings = _settings(config) if config else earlier.config if earlier else {}
        bundles.check_installable(loaded, settings)
        with transaction.atomic():
            known = Tenant.objects.filter(id=tenant).first()
            owner = known or tenants.create_tenant(tenant, OPERATOR.name)
            key = None if known else tenants.issue_key(owner, OPERATOR.name)
            bundles.store(loaded, OPERATOR.name)
        if key:
            self.stdout.write(f"Made the tenant {tenant}. Its API key is shown only now: {key}")
        bundles.install(owner, loaded.name, settings, OPERATOR.name)
        self.stdout.write(f"Installed {loaded.name} (version {loaded.digest[:8]}) for {tenant}.")


def _settings(text: str) -> Json:
    try:
        settings = parse_json(text)
    except Fault as fault:
        raise Refusal("application/config_invalid", f"--config: {fault}") from None
    if not isinstance(settings, dict):
        raise Refusal("application/config_invalid", "--config: must be a JSON object")
    return settings
