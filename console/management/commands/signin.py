from typing import Any

from django.contrib.auth.models import User
from django.core.management.base import CommandParser

from console.management import base
from console.operations.migrate import prepare_database
from console.views import sign_in_links
from runs.config.address import known_address
from runs.kernel.errors import Refusal


class Command(base.Command):
    help = "Print a link that signs a user in once, within a day."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("user", nargs="?", help="default: the first administrator")

    def handle(self, *, user: str | None, **_: Any) -> None:
        prepare_database()
        account = (
            User.objects.filter(username=user, is_active=True).first() if user else sign_in_links.first_administrator()
        )
        if account is None:
            raise Refusal("not_found", f"There is no active user called {user}.")
        self.stdout.write(known_address() + sign_in_links.sign_in_path(account))
