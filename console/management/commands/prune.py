from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser

from console.management import base
from console.operations.migrate import prepare_database
from console.operations.retention import Pruned, prune
from runs.access import OPERATOR
from runs.kernel.errors import Refusal
from runs.models import AuditEntry
from runs.timeline.formats import plural

MOST_DAYS = 36_500


class Command(base.Command):
    help = "Remove old sessions and workspace copies, unused clones, and what has expired. Planter may be running."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--days",
            type=int,
            metavar="N",
            default=settings.PLNT.retention_days,
            help="remove sessions whose last run ended over N days ago (default: PLNT_RETENTION_DAYS, or keep all)",
        )
        parser.add_argument("--dry-run", action="store_true", help="only say what would be removed")
        parser.add_argument("--force", action="store_true", help="also remove changes that were never downloaded")

    def handle(self, *, days: int | None, dry_run: bool, force: bool, **_: Any) -> None:
        if days is not None and not 0 <= days <= MOST_DAYS:
            raise Refusal("request/invalid", f"--days must be from 0 to {MOST_DAYS}, not {days}.")
        prepare_database()
        pruned = prune(days, force=force, dry_run=dry_run)
        removed = (
            f"{plural(pruned.sessions, 'session')} with {plural(pruned.runs, 'run')}, "
            f"{plural(len(pruned.copies), 'private workspace')}, {plural(pruned.clones, 'unused clone')} and "
            f"{plural(pruned.expired, 'expired record')}"
        )
        if pruned.comparisons:
            removed = f"{plural(pruned.comparisons, 'comparison')}, {removed}"
        if not dry_run and (pruned.sessions or pruned.copies or pruned.comparisons):
            AuditEntry.note(OPERATOR.name, "data.prune", "old data", detail=removed)
        self.stdout.write(f"{'Would remove' if dry_run else 'Removed'} {removed}.")
        self._explain_what_stays(pruned, days)

    def _explain_what_stays(self, pruned: Pruned, days: int | None) -> None:
        if days is None:
            self.stdout.write("Every run is kept, since neither --days nor PLNT_RETENTION_DAYS is set.")
        if pruned.unfetched:
            self.stdout.write("Kept these sessions, whose changes were never downloaded. --force removes the changes:")
            self.stdout.write("\n".join(f"  {session_id}" for session_id in pruned.unfetched))
