"""Making a backup. The database is saved as of one moment, and is not migrated first."""

import os
import tempfile
from pathlib import Path

from django.conf import settings
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone
from pydantic import AwareDatetime, BaseModel

from console.operations.backup import archive
from console.operations.backup.databases import configured_database
from console.operations.migrate import has_database
from runs.kernel.errors import Refusal


class Manifest(BaseModel):
    database: str
    migrations: list[str]
    made_at: AwareDatetime


def save_backup(file: Path, *, overwrite: bool) -> list[str]:
    """The file appears whole or not at all. Returns the workspace files that could not be read."""
    _check_target(file, overwrite)
    if not has_database():
        raise Refusal("backup/no_data", f"There is no data to back up. PLNT_HOME is {settings.PLNT.home}.")
    with tempfile.TemporaryDirectory(prefix=".planter-backup-", dir=file.parent) as scratch:
        draft = Path(scratch, "draft")
        _gather(draft.parent)
        draft.touch(0o600)
        with draft.open("wb") as written:
            unread = archive.pack(written, draft.parent, settings.PLNT.home)
            written.flush()
            os.fsync(written.fileno())
        _check_target(file, overwrite)  # Again, since a large backup takes minutes.
        draft.replace(file)
    return unread


def _check_target(file: Path, overwrite: bool) -> None:
    if not os.access(file.parent, os.W_OK):
        raise Refusal("request/invalid", f"{file.parent} is not a folder that Planter can write.")
    if file.exists() and not file.is_file():
        raise Refusal("request/invalid", f"{file} is not a file. Name one, such as planter.tar.gz.")
    if os.path.lexists(file) and not overwrite:
        raise Refusal("request/exists", f"{file} exists already. Choose another name, or add --overwrite.")


def _gather(parts: Path) -> None:
    database = configured_database()
    migrations = [name for app, name in MigrationRecorder(connection).applied_migrations() if app == "runs"]
    manifest = Manifest(database=database.name, migrations=migrations, made_at=timezone.now())
    (parts / archive.MANIFEST).write_text(manifest.model_dump_json())
    (parts / archive.KEY).write_text(settings.SECRET_KEY)
    database.dump(parts / archive.DATABASE)
