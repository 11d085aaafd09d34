"""Bringing a backup back. Nothing is touched until all of it has been read and checked."""

import os
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from django.conf import settings
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone
from pydantic import ValidationError

from console.operations.backup import archive
from console.operations.backup.databases import Postgres, Sqlite, configured_database
from console.operations.backup.rights import narrow_to, present_rights
from console.operations.backup.save import Manifest
from console.operations.migrate import prepare_database
from runs.access import OPERATOR
from runs.journal.recovery import close_unattended
from runs.kernel.errors import Refusal, Stop
from runs.models import AuditEntry, Run, Runner

WAS_LIVE = "It was live when the backup was made. Calls that may have been sent by then are charged in full."


class Restored(NamedTuple):
    manifest: Manifest
    aside: Path | None  # Where the data that was replaced is now.
    lost: int
    kept_withdrawals: bool  # Whether rights that were withdrawn since the backup could be found, and still are.


def restore_backup(file: Path, *, replace: bool) -> Restored:
    home, database = settings.PLNT.home, configured_database()
    with tempfile.TemporaryDirectory(prefix=".restoring-", dir=home) as scratch:
        parts = Path(scratch)
        archive.unpack(file, parts)
        manifest = _checked(parts, database)
        rights = present_rights()
        with database.alone():
            has_data = database.has_data() or any(home.glob(f"{archive.COPIES}/*"))
            if has_data and not replace:
                message = "There is data here already. Add --replace to set it aside and restore in its place."
                raise Refusal("request/exists", message)
            prefix = f"replaced-{timezone.now():%Y%m%d-%H%M%S}-"
            aside = Path(tempfile.mkdtemp(prefix=prefix, dir=home if has_data else parts))
            os.sync()  # The new files must be on disk before they take the old ones' names.
            _swap(parts, aside, database)
    prepare_database()
    kept_withdrawals = narrow_to(rights)
    lost = _end_live_runs()
    AuditEntry.note(OPERATOR.name, "data.restore", f"the backup of {manifest.made_at:%Y-%m-%d %H:%M} UTC")
    return Restored(manifest, aside if has_data else None, lost, kept_withdrawals)


def _checked(parts: Path, database: Sqlite | Postgres) -> Manifest:
    try:
        manifest = Manifest.model_validate_json((parts / archive.MANIFEST).read_bytes())
    except ValidationError:
        raise archive.invalid(f"its {archive.MANIFEST} cannot be read") from None
    if manifest.database != database.name:
        message = f"This backup is of {manifest.database}, but Planter is set to use {database.name}. See DATABASE_URL."
        raise Refusal("backup/other_database", message)
    if {("runs", name) for name in manifest.migrations} - MigrationLoader(None).disk_migrations.keys():
        raise Refusal("host/newer_data", "This backup was made by a newer Planter. Upgrade, then restore it.")
    if (
        os.environ.get("PLNT_SECRET_KEY", "").strip()
        and settings.SECRET_KEY.encode() != (parts / archive.KEY).read_bytes()
    ):
        cure = f"Unset it, or set it to what `tar -xOf FILE {archive.KEY}` prints."
        raise Refusal("backup/other_key", f"PLNT_SECRET_KEY is not the key of this backup's credentials. {cure}")
    database.check(parts / archive.DATABASE)
    return manifest


def _swap(parts: Path, aside: Path, database: Sqlite | Postgres) -> None:
    with ExitStack() as undo:

        def move(source: Path, target: Path) -> None:
            source.rename(target)
            undo.callback(target.rename, source)

        for name in archive.KEY, archive.COPIES:
            with suppress(FileNotFoundError):
                move(settings.PLNT.home / name, aside / name)
            move(parts / name, settings.PLNT.home / name)
        database.replace(parts / archive.DATABASE, aside, move)
        undo.pop_all()


def _end_live_runs() -> int:
    """Queued ones too: they may have run since the backup was made."""
    ids = list(Run.objects.live().values_list("id", flat=True))
    for run_id in ids:
        close_unattended(Run.objects.filter(id=run_id), Stop.lost(WAS_LIVE))
    Runner.objects.all().delete()
    return len(ids)
