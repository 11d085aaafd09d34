"""Ends runs that no runner will: those of a process that died, and queued ones that are killed before their turn."""

import json
import logging
from collections import Counter
from typing import Any

from django.db import connection, transaction
from django.db.models import Count, Max, Sum
from django.db.models.functions import Length

from runs import db
from runs.journal import tables
from runs.journal.postings import charge_in_full
from runs.kernel.agents.history import close_turn
from runs.kernel.errors import Stop
from runs.kernel.limits.meters import Meters
from runs.kernel.messages import Message
from runs.kernel.record import events
from runs.kernel.record.ending import Ending
from runs.kernel.record.ledger import charged_microusd, usage_of
from runs.kernel.record.trace import Trace
from runs.models import Event, Run, Runner
from runs.models.run import RunQuerySet

logger = logging.getLogger(__name__)
DIED = "The process that was running it stopped. Calls that may have been sent are charged in full."


def close_orphans() -> list[str]:
    """Returns the sessions whose runs were closed."""
    orphans = Run.objects.live().exclude(runner=None).exclude(runner__in=Runner.objects.values("id"))
    closed = []
    for run_id in orphans.values_list("id", flat=True):
        try:
            closed.append(close_unattended(orphans.filter(id=run_id), Stop.lost(DIED), wait=False))
        except db.UNAVAILABLE:
            raise
        except Exception:  # It must not keep the others open.
            logger.exception("Run %s could not be closed", run_id)
    return [session_id for session_id in closed if session_id]


@transaction.atomic
def close_unattended(runs: RunQuerySet, stop: Stop, *, wait: bool = True) -> str | None:
    """Close the one run in `runs`, if it is still live once it is locked. Returns its session."""
    locked = runs.live().select_for_update(of=["self"], skip_locked=not wait)
    run = locked.select_related("setup", "session").first()
    if run is None:
        return None
    charge_in_full(run)
    ending = _ending(run, stop)
    last_events = _last_events(run, stop, ending)
    with connection.cursor() as cursor:
        tables.insert_events(cursor, ((run.session_id, event) for event in last_events))
        tables.close_run(cursor, run.id, run.session_id, last_events[-1].seq, ending)
    transaction.on_commit(lambda: logger.info("Run ended", extra={"run_id": run.id, "outcome": ending.outcome}))
    return run.session_id


def _payloads(run: Run, *kinds: str) -> list[tuple[str, str, Any]]:
    rows = Event.objects.of_run(run).filter(kind__in=kinds).values_list("agent_id", "kind", "payload")
    return [(agent_id, kind, json.loads(payload)) for agent_id, kind, payload in rows]


def _ending(run: Run, stop: Stop) -> Ending:
    receipts = [receipt.load() for receipt in run.receipts.all()]
    calls = Counter(result["tool"] for _, _, result in _payloads(run, "tool_result") if not result.get("refused"))
    conversation = [*map(Message.from_json, run.session.conversation), Message("user", run.message)]
    close_turn(conversation, stop.stopped)
    return Ending(
        outcome=stop.stopped,
        error=stop.payload(),
        usage=usage_of(receipts, run.setup.limits, calls + Counter(llm_request=len(receipts))),
        charged_microusd=charged_microusd(receipts),
        withheld=len(_payloads(run, "guardrail")),
        conversation=conversation,
    )


def _last_events(run: Run, stop: Stop, ending: Ending) -> list[events.Event]:
    stored = Event.objects.of_run(run).aggregate(last=Max("seq"), count=Count("seq"), size=Sum(Length("payload")))
    added: list[events.Event] = []
    trace = Trace(run.id, stored["last"] or run.after_seq, Meters(run.setup.limits), added.append, private=run.private)
    trace.count, trace.size = stored["count"], (stored["size"] or 0) + stored["count"] * events.ENVELOPE_BYTES
    if not trace.count:
        started = {"message": run.message, "input": run.input, "bundle": run.bundle, "model": run.model or None}
        trace.record(run.bundle, "run_started", started | {"drill": run.is_drill, "private": run.private})
    if stop.reason:
        trace.record(run.bundle, "killed", stop.kill_payload())
    for agent_id, outcome in reversed(_unfinished_agents(run, stop).items()):
        trace.record(agent_id, "agent_finished", {"outcome": outcome, "message": stop.message})
    trace.record(run.bundle, "run_error", stop.payload())
    trace.close(run.bundle, {"outcome": ending.outcome, "usage": ending.usage})
    return added


def _unfinished_agents(run: Run, stop: Stop) -> dict[str, str]:
    outcomes: dict[str, str] = {}
    for agent_id, kind, payload in _payloads(run, "plan", "agent_spawned", "agent_finished"):
        if kind == "plan":
            outcomes |= {agent["id"]: "skipped" for agent in payload["agents"]}
        elif kind == "agent_spawned":
            outcomes[agent_id] = stop.stopped
        else:
            outcomes.pop(agent_id, None)
    return outcomes
