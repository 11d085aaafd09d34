"""The checks of `planter doctor`."""

from dataclasses import replace

from django.conf import settings
from django.db import Error as DatabaseError

from console.operations.doctor import machine, providers, stored
from runs.config import policy
from runs.kernel.errors import Refusal
from runs.kernel.probe import Check
from runs.models import Workspace


def examine(*, connect: bool) -> list[Check]:
    checks, needs_git = [machine.python(), *machine.home()], False
    try:
        database, is_ready = stored.database()
        checks.append(database)
        if is_ready:
            checks += [*_under_the_policy(connect), *stored.workspaces()]
            checks += [stored.workers()] if settings.PLNT.cluster else []
            needs_git = Workspace.objects.exclude(git="").exists()
        elif database.status == "ok":
            checks.append(providers.default_model({}))
        else:
            checks.append(Check("stored data", "skipped", "The database is not ready."))
    except DatabaseError as error:
        checks = [*(check for check in checks if check.name != stored.DATABASE), stored.unusable(error)]
    checks += [machine.redis()] if settings.PLNT.cluster else []
    return [*checks, machine.git(is_needed=needs_git), machine.sandbox(), machine.read_only()]


def _under_the_policy(connect: bool) -> list[Check]:
    revision = policy.revision()
    try:
        host = policy.host_of(revision)
    except Refusal as refusal:
        fix = "Run `planter host export > ptc-host.json`, mend that key, then `planter host import ptc-host.json`."
        return [Check("host policy", "failed", refusal.message, fix)]
    keyring = policy.keyring_of(host)
    checks = [
        Check("host policy", "ok", f"Revision {revision.number} is valid." if revision.number else "The defaults."),
        *providers.credentials(host, keyring),
        providers.default_model(host.models),
        *providers.prices(host),
        *providers.cost_ceiling(host),
        *providers.tenants(host),
        *providers.programs(host),
        *(providers.connections(host, keyring) if connect else []),
        *stored.bundles(host),
    ]
    return [
        replace(check, detail=keyring.scrub(check.detail), hint=check.hint and keyring.scrub(check.hint))
        for check in checks
    ]
