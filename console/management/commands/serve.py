import errno
import socket
import sys
from typing import Any

import uvloop
from django.conf import settings
from django.core.management.base import CommandParser
from django.db import connection
from twisted.internet import asyncioreactor

from console.environment import is_loopback
from console.management import base
from console.operations.migrate import prepare_database
from console.server.process import exit_within, tune_process
from console.views import sign_in_links
from runs.config.address import remember_address
from runs.kernel.errors import Refusal
from runs.models import Controls
lazy from console.asgi import application
lazy from console.server.daphne import PlanterServer

EVERY_ADDRESS = ("0.0.0.0", "::")


class Command(base.Command):
    help = "Migrate, then serve the console, the playground and the API, and run agents."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
        parser.add_argument("--port", type=int, default=8787, help="0 lets the system choose (default: %(default)s)")

    def handle(self, *, host: str, port: int, **_: Any) -> None:
        listener = listen(host, port)
        shown = "127.0.0.1" if host in EVERY_ADDRESS else f"[{host}]" if ":" in host else host
        settings.ALLOWED_HOSTS += [shown, *([socket.gethostname()] if host in EVERY_ADDRESS else [])]
        address = settings.PLNT.url or f"http://{shown}:{listener.getsockname()[1]}"
        settings.ON_PUBLIC_ADDRESS |= not is_loopback(listener.getsockname()[0])
        prepare_database()
        if settings.ON_PUBLIC_ADDRESS:  # Unless an administrator has decided already.
            Controls.objects.get_or_create(pk=1, defaults={"playground_open": False})
        remember_address(address)
        greeting = self._greeting(address)
        connection.close()
        tune_process()
        asyncioreactor.install(uvloop.new_event_loop())  # type: ignore[no-untyped-call]
        # Daphne is loaded only now, or it would install a reactor on asyncio's slower loop.
        PlanterServer(application, listener, lambda: print(greeting, flush=True)).run()
        exit_within(2)

    def _greeting(self, address: str) -> str:
        closed = "" if Controls.current().playground_open else "  (closed to visitors)"
        lines = [f"Planter is at  {address}/", f"Playground     {address}/playground/{closed}"]
        if newcomer := sign_in_links.administrator_without_password():
            lines.append(f"Sign in once   {address}{sign_in_links.sign_in_path(newcomer)}")
        return "\n".join([*lines, *(["Press Ctrl-C to stop."] if sys.stdout.isatty() else [])])


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=4096)
    except OverflowError:
        raise Refusal("host/cannot_listen", f"--port must be from 0 to 65535, not {port}.") from None
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise Refusal(
                "host/cannot_listen", f"Port {port} is in use on {host}. Choose another with --port."
            ) from None
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise Refusal("host/cannot_listen", f"Cannot listen on {host}, port {port}: {cause}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Inherited, so that no event waits for an ACK.
    listener.setblocking(False)
    return listener
