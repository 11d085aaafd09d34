"""Ends runs that no runner will: those of a process that died, and those that are stopped while they wait."""

import json
import logging
from collections import Counter

from django.db import connection, transaction

from runs import db
from runs.journal import tables
from runs.journal.postings import charge_in_full
from runs.kernel.errors import Stop
from runs.kernel.limits.meters import Meters
from runs.kernel.record.ending import Ending
from runs.kernel.record.events import ENVELOPE_BYTES, Event
from runs.kernel.record.past import Pause
from runs.kernel.record.trace import Trace
from runs.kernel.record.transcript import Transcript
from runs.kernel.text import Json, byte_size
from runs.models import Run, Runner
from runs.models.outside import IDLE
from runs.models.run import RunQuerySet
from runs.record import steps_of

logger = logging.getLogger(__name__)
DIED = "The process that was running it stopped. Calls that may have been sent are charged in full."


def close_orphans() -> list[str]:
    """Returns the sessions whose runs were closed."""
    orphans = (
        Run.objects.active().exclude(runner=None).exclude(runner=IDLE).exclude(runner__in=Runner.objects.values("id"))
    )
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
def close_unattended(runs: RunQuerySet, stop: Stop | None, *, wait: bool = True) -> str | None:
    """Close the one run in `runs`, if it is still live once it is locked. Returns its session.

    With no `stop` it is an idle outside agent's, which ends as `ok`.
    """
    locked = runs.live().select_for_update(of=["self"], skip_locked=not wait)
    run = locked.select_related("setup").first()
    if run is None:
        return None
    charge_in_full(run)
    ending, last_events = _end(run, stop)
    with connection.cursor() as cursor:
        tables.insert_events(cursor, ((run.session_id, event, None) for event in last_events))
        tables.close_run(cursor, run.id, run.session_id, last_events[-1].seq, ending)
    transaction.on_commit(lambda: logger.info("Run ended", extra={"run_id": run.id, "outcome": ending.outcome}))
    return run.session_id


class _SoFar:
    """What a run's runner would have known, from what it stored."""

    def __init__(self, run: Run) -> None:
        self.seq = run.after_seq
        self.count = self.size = self.withheld = 0
        self.dropped: Counter[str] = Counter()
        self.calls: Counter[str] = Counter()
        self.agents: dict[str, bool] = {}  # Those that have not finished, and whether each has started.
        for event in steps_of(run):
            self._count(event)
            if event.kind in ("plan", "agent_spawned", "agent_finished", "guardrail", "tool_result"):
                self._take(event, json.loads(event.payload))

    def _count(self, event: Event) -> None:
        if event.seq:
            self.seq = event.seq
            self.count += 1
            self.size += byte_size(event.payload) + ENVELOPE_BYTES
        else:
            self.dropped[event.kind] += 1

    def _take(self, event: Event, payload: Json) -> None:
        match event.kind:
            case "plan":
                self.agents |= {agent["id"]: False for agent in payload["agents"]}
            case "agent_spawned":
                self.agents[event.agent_id] = True
            case "agent_finished":
                self.agents.pop(event.agent_id, None)
            case "guardrail" if "withheld_answer" in payload:
                self.withheld += 1
            case "tool_result" if not payload.get("refused"):
                self.calls[payload["tool"]] += 1


def _end(run: Run, stop: Stop | None) -> tuple[Ending, list[Event]]:
    so_far, pause = _SoFar(run), Pause.from_json(run.pause) if run.pause else Pause()
    added: list[Event] = []
    no_transcript = Transcript(run.id, lambda entry: None, str)
    trace = Trace(no_transcript, so_far.seq, Meters(run.setup.limits), lambda event, slim: added.append(event))
    trace.go_on_from(so_far.seq, run.private, so_far.count, so_far.size, so_far.dropped)
    if not trace.count:
        started = {"message": run.message, "input": run.input, "bundle": run.bundle, "model": run.model or None}
        trace.record(run.bundle, "run_started", started | {"drill": run.is_drill, "private": run.private})
    ending = Ending(withheld=so_far.withheld, peaks=pause.peaks, trips=pause.trips)
    if stop:
        _stop_agents(trace, run, so_far.agents, stop)
        ending.fail(trace, run.bundle, stop)
    else:
        _deliver_latest_reply(trace, run, pause, ending)
    receipts = [receipt.load() for receipt in run.receipts.all()]
    ending.close(trace, run.bundle, receipts, run.setup.limits, so_far.calls + Counter(llm_request=len(receipts)))
    return ending, added


def _deliver_latest_reply(trace: Trace, run: Run, pause: Pause, ending: Ending) -> None:
    ending.answer = (run.outside.standing or {}).get("answer") or ""
    tally = pause.agents[run.bundle]
    trace.record(run.bundle, "agent_finished", {"outcome": "ok", "steps": tally.steps, "tokens": tally.tokens})
    trace.record(run.bundle, "assistant_message", {"text": ending.answer, "read_nothing": False, "partial": None})


def _stop_agents(trace: Trace, run: Run, agents: dict[str, bool], stop: Stop) -> None:
    if stop.reason and not any(agents.values()):
        trace.record(run.bundle, "killed", stop.kill_payload())
    for agent_id, has_started in reversed(agents.items()):
        if stop.reason and has_started:
            trace.record(agent_id, "killed", stop.kill_payload())
        outcome = stop.stopped if has_started else "skipped"
        trace.record(agent_id, "agent_finished", {"outcome": outcome, "message": stop.message})
