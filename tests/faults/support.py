"""What the fault tests share."""

import asyncio
import copy
import threading
from dataclasses import dataclass, field

import psycopg

from tests.support.model_server import Turn, hang
from tests.support.planter import RemoteRun
from tests.support.waiting import wait_for


@dataclass
class Held:
    """A turn that the model plays only once the test lets it go."""

    turn: Turn
    go: threading.Event = field(default_factory=threading.Event)

    async def play(self, request, number):
        while not self.go.is_set():
            await asyncio.sleep(0.02)
        return await self.turn.play(request, number)


def start_waiting(tenant, *turns, bundle=None):
    """A run, and its script, once it waits for the first held turn, or else for a reply that never comes."""
    waits_at = next((index for index, turn in enumerate(turns) if isinstance(turn, Held)), len(turns))
    script = tenant.planter.model.script(*turns, hang())
    run = tenant.start(bundle or tenant.agent(), script)
    wait_for(lambda: len(script.heard) > waits_at)
    return run, script


def whole_ending(run, seconds=60):
    """The ended run, having checked that it ended once, and that its session's events have no gap."""
    record, events = run.ended(seconds), run.events()
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    own = [event for event in events if event["run_id"] == run.id]
    kinds = [event["kind"] for event in own]
    assert (kinds[0], kinds[-1]) == ("run_started", "run_stopped")
    assert kinds.count("run_started") == kinds.count("run_stopped") == 1
    assert own[-1]["payload"]["outcome"] == record["outcome"]
    return record


def charged(record):
    return record["usage"]["llm_budget"]["cost"]["charged"]


def through(url, tenant):
    """The same tenant, using another web process."""
    other = copy.copy(tenant)
    other.api = tenant.planter.client(tenant.key)
    other.api.base_url = f"{url}/v1"
    return other


def as_seen_by(tenant, run):
    return RemoteRun(tenant, run.session_id, run.id)


def sql(planter, statement, *values):
    with psycopg.connect(planter.env["DATABASE_URL"], autocommit=True) as connection:
        cursor = connection.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else None
