"""Procrastinate hands a cluster's runs to its workers.

A job is only an offer: `admission.claim` decides who has the run. So a run may safely be offered twice, and one
whose offer went down with a worker is simply offered again. A job never lasts as long as its run, which leaves
Procrastinate's worker free to stop and start again, as it does whenever the database goes away.
"""

import asyncio
import contextlib
import logging

from django.db import connection
from procrastinate import App, PsycopgConnector
from procrastinate.contrib.django.django_connector import DjangoConnector
from procrastinate.contrib.django.utils import connector_params
from procrastinate.exceptions import AlreadyEnqueued

from runs import db
from runs.models import Run
from runs.runner.consumer import runner

logger = logging.getLogger(__name__)
SWEEP_SECONDS = 2
TASK = "run.start"
_WAITING = f"SELECT id FROM {Run._meta.db_table} WHERE ended_at IS NULL AND runner IS NULL"
_NOT_ON_OFFER = f"{_WAITING} EXCEPT SELECT queueing_lock FROM procrastinate_jobs WHERE status = 'todo' ORDER BY 1"
_DELETE_LEFTOVERS = f"""
    DELETE FROM procrastinate_jobs WHERE task_name = '{TASK}' AND CASE status
        WHEN 'todo' THEN queueing_lock NOT IN ({_WAITING})
        ELSE NOT EXISTS (
            SELECT FROM procrastinate_workers WHERE id = worker_id AND last_heartbeat > now() - interval '1 minute'
        )
    END"""

_sender = App(connector=DjangoConnector())


async def _offer(run_id: str) -> None:
    local = runner()
    local.spawn(local.run_start({"run_id": run_id}))  # Not awaited, so that many claims can share a commit.
    await asyncio.sleep(0)  # It now counts toward the load.
    await local.until_there_is_room()  # Jobs are taken one at a time, so a full worker leaves the next to others.


def enqueue(run_id: str, priority: int = 0) -> None:
    """On Django's connection, so the job is stored with the run, or not at all."""
    _sender.configure_task(TASK, queueing_lock=run_id, priority=priority).defer(run_id=run_id)


async def take_runs() -> None:
    """Until cancelled. The runs that were taken go on."""
    async with asyncio.TaskGroup() as both:
        both.create_task(db.repeat(lambda: db.call(_sweep), SWEEP_SECONDS))
        both.create_task(_keep_working())


async def _keep_working() -> None:
    task = asyncio.current_task()
    while task and not task.cancelling():  # A worker that fails as it stops raises that in place of the cancellation.
        await runner().until_there_is_room()
        try:
            await _work()
        except Exception as error:
            logger.warning("The queue is out of reach: %s", error.__cause__ or error)
        await asyncio.sleep(0 if task.cancelling() else 0.5)


async def _work() -> None:
    connector = PsycopgConnector(kwargs=connector_params(), min_size=1, max_size=2, timeout=2, reconnect_timeout=2)
    app = App(connector=connector)
    app.task(name=TASK)(_offer)
    try:
        await connector.open_async()
        await app.run_worker_async(
            concurrency=1,
            delete_jobs="always",
            fetch_job_polling_interval=0.25,  # It misses a notification that comes during a fetch.
            shutdown_graceful_timeout=0.1,
            install_signal_handlers=False,
        )
    finally:
        await connector.close_async()


def _sweep() -> None:
    """Offer again, ahead of the rest, the runs whose jobs were lost. Drop jobs of killed runs and dead workers."""
    with connection.cursor() as cursor:
        cursor.execute(_DELETE_LEFTOVERS)
        cursor.execute(_NOT_ON_OFFER)
        for (run_id,) in cursor.fetchall():
            with contextlib.suppress(AlreadyEnqueued):
                enqueue(run_id, priority=1)
