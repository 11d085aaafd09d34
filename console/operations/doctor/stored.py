"""Checks of the database, and of the bundles, workspaces and workers that it lists."""

from collections.abc import Iterator

from django.conf import settings
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from console.operations.migrate import has_database
from runs.kernel.documents.host import Host
from runs.kernel.errors import Refusal
from runs.kernel.probe import Check
from runs.kernel.terms.preview import preview_limits
from runs.kernel.workspace import check_folder
from runs.models import Bundle, Workspace
from runs.timeline.formats import plural

DATABASE = "database"


def database() -> tuple[Check, bool]:
    """Also whether its tables can be read."""
    kind = connection.display_name
    if not has_database():
        return Check(DATABASE, "ok", f"{kind}, still empty. `planter serve` sets it up."), False
    loader = MigrationLoader(connection)
    applied, known = set(loader.applied_migrations), set(loader.disk_migrations)
    if any(app == "runs" for app, _ in applied - known):
        return Check(DATABASE, "failed", "A newer Planter wrote it.", "Upgrade Planter, or restore a backup."), False
    if pending := known - applied:
        detail = f"{kind}, with {plural(len(pending), 'migration')} to apply."
        return Check(DATABASE, "warning", detail, "Start `planter serve`, which migrates."), False
    return Check(DATABASE, "ok", f"{kind}, with every migration applied."), True


def unusable(error: Exception) -> Check:
    fix = "Start PostgreSQL, or correct DATABASE_URL."
    if connection.vendor == "sqlite":
        file = connection.settings_dict["NAME"]
        fix = f"Let Planter read and write {file}. If it is damaged, move it away and use `planter restore`."
    return Check(DATABASE, "failed", f"It cannot be used: {error}", fix)


def bundles(host: Host) -> list[Check]:
    rows, faults = Bundle.objects.select_related("current"), []
    for row in rows:
        try:
            preview_limits(row.current.load(), host)
        except Refusal as refusal:
            fix = f"Change the bundle or the host policy until `planter validate {row.name}` passes."
            faults.append(Check(f"bundle {row.name}", "failed", refusal.message, fix))
    return faults or [Check("bundles", "ok", f"{len(rows)} stored, and the policy refuses none.")]


def workspaces() -> list[Check]:
    rows = Workspace.objects.all()
    faults = [*_faults_of(workspace) for workspace in rows]
    return faults or [Check("workspaces", "ok", f"{len(rows)} added, and no folder is missing.")]


def _faults_of(workspace: Workspace) -> Iterator[Check]:
    for folder in filter(None, [workspace.path, *workspace.mount_list]):
        try:
            check_folder(folder, settings.PLNT.home)
        except Refusal as refusal:
            tenant = workspace.tenant_id
            name, page = (
                (f"{tenant}/{workspace.name}", f"/tenants/{tenant}/") if tenant else (workspace.name, "/playground/")
            )
            fix = f"Bring the folder back, or remove the workspace at {page}."
            yield Check(f"workspace {name}", "failed", refusal.message, fix)


def workers() -> Check:
    """By the queue's heartbeats. A lease would not tell, since web processes hold one too."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM procrastinate_workers WHERE last_heartbeat > now() - interval '30 s'")
        [live] = cursor.fetchone()
    if live:
        return Check("workers", "ok", f"{live} live.")
    return Check("workers", "failed", "None is live, so runs would wait for ever.", "Start `planter worker`.")
