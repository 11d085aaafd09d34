"""The rows that make a run exist. These functions run inside a commit of the journal."""

import logging
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Q

from runs import budgets, db
from runs.access import Caller, not_found
from runs.config.continuing import NOT_THE_LATEST
from runs.config.prepare import Prepared, SessionOptions, prepared_as
from runs.journal import tables
from runs.journal.recovery import close_unattended
from runs.kernel.errors import Refusal, Stop
from runs.kernel.terms.terms import RunSpec, Terms
from runs.kernel.text import Json
from runs.models import BundleVersion, Run, Session
from runs.models.fields import id_floor, json_text, new_id
from runs.models.outside import IDLE
from runs.models.run import RunQuerySet
from runs.tracing import outbox

logger = logging.getLogger(__name__)


class Repeated(Refusal):
    """The request was made before, under the same idempotency key."""

    def __init__(self, run: Run) -> None:
        super().__init__("request/repeated", "This request was made before.")
        self.run = run


@dataclass
class NewRun:
    caller: Caller
    choice: SessionOptions
    text: str
    input: Json | None = None
    session_id: str = field(default_factory=new_id)
    in_new_session: bool = True
    idempotency_key: str | None = None
    quota: Callable[[Terms], None] | None = None  # Taken in the same transaction. It raises `Refusal`.
    continues: Run | None = None
    traceparent: str | None = None  # The caller's trace, which the run's joins.
    id: str = field(default_factory=new_id)
    private: bool = False  # Even if its bundle is not.
    comparison: str | None = None  # Whose cost cap it shares.
    is_listed: bool = True  # Among the playground's conversations, if it was set up as one of them.

    @property
    def payer(self) -> str:
        return budgets.payer_of(self.choice.tenant, self.caller.id)

    def store(self, prepared: Prepared, runner: str | None, status: str, then: Callable[[], None] | None) -> RunSpec:
        """Raises `Refusal` with nothing written."""
        if self.quota or runner is None:
            db.lock_shared_counts()
        if runner is None and _queue_is_full(self.payer):
            raise overloaded()
        # A savepoint only if something can refuse after the first row is in.
        with transaction.atomic() if self.quota or then or not self.in_new_session else nullcontext():
            self._insert_run(prepared, runner, status)
            outbox.join(self.id, self.traceparent)
            last_seq = self._open_session() if self.in_new_session else self._join_session()
            if self.quota:
                self.quota(prepared.terms)
            if then:
                then()
        continues = self.continues.id if self.continues else None
        spec = prepared.spec(self.id, self.session_id, self.text, self.input, last_seq, continues)
        return _sharing_a_cap(spec, self.comparison)

    def _open_session(self) -> int:
        insert_session(self.session_id, self.caller, self.choice, is_listed=self.is_listed)
        return 0

    def _join_session(self) -> int:
        """Only once this is its live run can nothing else move the session on. The lock keeps `prune` away."""
        if (session := Session.objects.select_for_update().filter(id=self.session_id).first()) is None:
            raise not_found("session")
        if self.continues and self.continues.last_seq != session.last_seq:
            raise Refusal("run/not_continuable", NOT_THE_LATEST, 409)
        Run.objects.filter(id=self.id).update(after_seq=session.last_seq)
        if self.choice.version and BundleVersion.objects.filter(id=self.choice.version, is_draft=True).exists():
            Run.objects.filter(id=self.id).update(private=True)  # A draft is its author's alone.
        return session.last_seq

    def _insert_run(self, prepared: Prepared, runner: str | None, status: str) -> None:
        terms = prepared.terms
        row = {
            "id": self.id,
            "session_id": self.session_id,
            "tenant_id": self.choice.tenant,
            "setup_id": prepared.setup_id,
            "bundle": terms.root.bundle.name,
            "model": terms.agent.model or "",
            "owner": self.caller.id,
            "owner_name": self.caller.name,
            "private": self.private or terms.is_private or bool(self.continues and self.continues.private),
            "job": self.continues.job if self.continues else self.id,
            "continues": self.continues.id if self.continues else None,
            "comparison": self.comparison,
            "status": status,
            "runner": runner,
            "idempotency_key": self.idempotency_key,
            "after_seq": 0,
            "created_at": tables.now(),
            "message": self.text,
            "input": json_text(self.input),
        }
        with connection.cursor() as cursor:
            if not tables.insert(cursor, Run._meta.db_table, row, [list(row.values())]):
                raise self.repetition() or Refusal(
                    "session/busy", "A run is live in this session. Wait for it, or kill it.", 409
                )

    def repetition(self) -> Refusal | None:
        earlier = self.idempotency_key and Run.objects.filter(idempotency_key=self.idempotency_key).first()
        if not earlier:
            return None
        if (earlier.message, earlier.input, earlier.bundle) != (self.text, self.input, self.choice.bundle):
            return Refusal("request/idempotency_key_reused", "This Idempotency-Key was used for a different message.")
        return Repeated(earlier)


def insert_session(session_id: str, caller: Caller, choice: SessionOptions, *, is_listed: bool = True) -> None:
    row = {
        "id": session_id,
        "tenant_id": choice.tenant,
        "owner": caller.id,
        "created_at": tables.now(),
        "choice": json_text(choice),
        "is_conversation": is_listed and choice.playground and not choice.repl,
        "last_seq": 0,
    }
    with connection.cursor() as cursor:
        tables.insert(cursor, Session._meta.db_table, row, [list(row.values())])


def claim(run_id: str, runner: str) -> tuple[RunSpec, str] | None:
    """Win a queued run, and learn its payer. Of all the workers that try, and a kill, exactly one does."""
    unclaimed = claimable(runner).filter(id=run_id)
    # Waiting for a rival's lock could deadlock. If the rival fails, the run is offered again.
    if (run := unclaimed.select_for_update(skip_locked=True).first()) is None:
        return None
    if run.kill_by:
        close_unattended(unclaimed, Stop.requested(run.kill_by))
        return None
    try:
        prepared = prepared_as(run.setup_id)
    except db.UNAVAILABLE:
        raise
    except Exception as error:
        close_unattended(unclaimed, _cannot_start(run_id, error))
        return None
    unclaimed.update(runner=runner, status="running")
    last_seq = run.pause["trace"]["seq"] if run.pause else run.after_seq
    spec = prepared.spec(run.id, run.session_id, run.message, run.input, last_seq, run.continues)
    return _sharing_a_cap(spec, run.comparison), budgets.payer_of(run.tenant_id, run.owner)


def _sharing_a_cap(spec: RunSpec, comparison: str | None) -> RunSpec:
    return replace(spec, comparison=comparison) if comparison else spec


def claimable(runner: str) -> RunQuerySet:
    """The queued runs that have no runner, and those that this one kept while they waited for a person."""
    return Run.objects.active().filter(Q(runner=None) | Q(runner=runner, status="queued", pause__isnull=False))


def _cannot_start(run_id: str, error: Exception) -> Stop:
    hint = "Every process of a cluster needs the same release of Planter, and the same secret key."
    if isinstance(error, Refusal):
        return Stop("error", error.code, f"The worker could not start it. {error.message}", hint)
    logger.error("Run %s could not be started", run_id, exc_info=error)
    message = "The worker could not rebuild the terms that it was accepted on. The worker's log has the details."
    return Stop("error", "run/terms_unavailable", message, hint)


def _queued() -> RunQuerySet:
    return Run.objects.active().filter(runner=None)


def _queue_is_full(payer: str) -> bool:
    """Never for a payer with no live run. In a cluster every run waits for a moment, so one always may."""
    if _queued().count() < max(1, settings.PLNT.max_queued_runs):
        return False
    live = Run.objects.active().values_list("tenant", "owner").order_by().distinct()
    return any(budgets.payer_of(*whose) == payer for whose in live)


def first_of_each_unserved(older_than: float) -> list[str]:
    """The oldest queued run of each payer that has none running, if it has waited for so many seconds."""
    live = Run.objects.active().exclude(runner=IDLE).order_by("id").values_list("id", "tenant", "owner", "runner")
    served, first = set(), {}
    for run_id, tenant, owner, runner in live:
        payer = budgets.payer_of(tenant, owner)
        if runner:
            served.add(payer)
        elif payer not in first:
            first[payer] = run_id
    made_before = id_floor(time.time() - older_than)
    return [run_id for payer, run_id in first.items() if payer not in served and run_id < made_before]


def overloaded() -> Refusal:
    message = f"Planter is full, and so is its queue of {settings.PLNT.max_queued_runs} runs. Try again shortly."
    return Refusal("host/overloaded", message, 429)
