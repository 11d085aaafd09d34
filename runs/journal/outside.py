"""The rows of an outside agent's run.

Between two calls it is stored with its `Pause`, and with `IDLE` for its runner. A process takes it up by a conditional
update, so one alone has it at a time, and its ceiling holds whichever process each call reaches.
"""

import json
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

from django.db import connection
from django.utils import timezone

from runs import budgets, db
from runs.config.prepare import Prepared, prepared_as
from runs.journal import tables
from runs.journal.admission import NewRun
from runs.journal.recorder import JournalRecorder
from runs.journal.recovery import close_unattended
from runs.kernel.errors import Stop
from runs.kernel.gateway.marks import Keys, Mark
from runs.kernel.gateway.scribe import Standing
from runs.kernel.record.past import Past, Pause
from runs.kernel.terms.terms import RunSpec
from runs.models import Run
from runs.models.fields import json_text
from runs.models.outside import IDLE, OutsideRun, ReplyMark
from runs.models.run import RunQuerySet

PATIENCE = timedelta(minutes=5)
_CLOSED_AT_ONCE = 100
_MARKS = ReplyMark._meta.db_table


@dataclass
class NewOutsideRun(NewRun):
    label: str = ""
    name_key: str | None = None

    def store(self, prepared: Prepared, *args: Any, **more: Any) -> RunSpec:
        spec = super().store(prepared, *args, **more)
        row = {"run_id": self.id, "label": self.label, "name_key": self.name_key, "heard_at": tables.now()}
        with connection.cursor() as cursor:
            tables.insert(cursor, OutsideRun._meta.db_table, row, [list(row.values())])
        return spec


class OutsideRecorder(JournalRecorder):
    def mark(self, keys: Keys, mark: Mark) -> None:
        rows = [(mark.run_id, key, False, json_text(mark)) for key in keys if key]
        self._part().writes.append(partial(_insert_marks, rows))

    def keep(self, standing: Standing) -> None:
        self._standing = standing

    async def pause(self, pause: Pause, runner: str | None) -> None:
        self._part().writes.append(partial(_set_idle, self._run_id, pause, self._standing))
        if not self.cut_off:
            await self._journal.stored(self._part())


def _insert_marks(rows: list[Any]) -> None:
    with connection.cursor() as cursor:
        tables.insert(cursor, _MARKS, ("run_id", "key", "followed", "mark"), rows)


def follow_mark(keys: Keys) -> Mark | None:
    """The mark of the reply that a request follows. Where twins have left equal marks, each gets another."""
    with connection.cursor() as cursor:

        def rows(key: str | None, most: int, lock: str = "") -> list[tuple[int, bool, str]]:
            if key is None:
                return []
            query = f"SELECT id, followed, mark FROM {_MARKS} WHERE key = %s ORDER BY followed, id DESC LIMIT {most}"
            cursor.execute(query + lock, [key])
            return list(cursor.fetchall())

        exact = keys.response or keys.conversation
        if free := rows(exact, 1, " FOR UPDATE SKIP LOCKED" if db.ON_POSTGRESQL else ""):
            cursor.execute(f"UPDATE {_MARKS} SET followed = %s WHERE id = %s", [True, free[0][0]])
        found = free or rows(exact, 1) or rows(keys.calls, 2)
    if len(found) != 1:  # Two: that server's ids are not random after all.
        return None
    return Mark.from_json(json.loads(found[0][2]))


def _set_idle(run_id: str, pause: Pause, standing: Standing) -> None:
    this = Run.objects.live().filter(id=run_id)
    this.update(runner=IDLE, pause=pause)
    OutsideRun.objects.filter(run=run_id).update(standing=standing, heard_at=timezone.now())
    if by := this.values_list("kill_by", flat=True).first():
        close_unattended(this, Stop.requested(by))


class TakenUp(NamedTuple):
    spec: RunSpec
    payer: str
    is_capped: bool
    past: Past
    standing: Standing


def take_up(run_id: str, runner: str) -> TakenUp | None:
    """None if another process, a kill or the end of its patience was first."""
    idle = Run.objects.live().filter(id=run_id, runner=IDLE)
    run = idle.select_for_update(of=["self"], skip_locked=True).select_related("outside").first()
    if run is None:
        return None
    if run.kill_by:
        close_unattended(idle, Stop.requested(run.kill_by))
        return None
    prepared = prepared_as(run.setup_id)
    idle.update(runner=runner)
    pause = Pause.from_json(run.pause or {})
    # The agent has been at work meanwhile, so its clocks have run.
    seconds = max(0, (timezone.now() - run.outside.heard_at).total_seconds())
    pause.clocks = {name: used + seconds for name, used in pause.clocks.items()}
    past = Past(pause=pause, receipts=[receipt.load() for receipt in run.receipts.all()])
    spec = prepared.spec(run.id, run.session_id, run.message, None, pause.trace["seq"], None)
    payer = budgets.payer_of(run.tenant_id, run.owner)
    return TakenUp(spec, payer, budgets.is_capped(payer), past, Standing(**run.outside.standing or {}))


def close_idle(run_id: str, *, only_if_forgotten: bool = False) -> str | None:
    """End it as `ok`, with its latest reply for an answer. Returns its session."""
    idle = _forgotten() if only_if_forgotten else Run.objects.active().filter(runner=IDLE)
    return close_unattended(idle.filter(id=run_id), None, wait=False)


def close_forgotten() -> list[str]:
    """Returns the sessions whose runs were closed."""
    ids = _forgotten().values_list("id", flat=True)[:_CLOSED_AT_ONCE]
    return list(filter(None, (close_idle(run_id, only_if_forgotten=True) for run_id in ids)))


def _forgotten() -> RunQuerySet:
    return Run.objects.active().filter(runner=IDLE, outside__heard_at__lt=timezone.now() - PATIENCE)
