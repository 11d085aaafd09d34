"""Procrastinate hands a cluster's runs to its workers.

A job is only an offer: `admission.claim` decides who has the run. So a run may safely be offered twice, and one
whose offer went down with a worker is simply offered again. A job never lasts as long as its run, which leaves
Procrastinate's worker free to stop and start again, as it does whenever the database goes away.
"""

import asyncio
import contextlib
import logging
from datetime import timedelta

from asgiref.sync import async_to_sync
from django.conf import settings
from django.db.models import Max, Min, Q, QuerySet
from django.db.models.functions import Now
from procrastinate import App, PsycopgConnector
from procrastinate.contrib.django.django_connector import DjangoConnector
from procrastinate.contrib.django.models import ProcrastinateJob
from procrastinate.contrib.django.utils import connector_params
from procrastinate.exceptions import AlreadyEnqueued, ConnectorException
from procrastinate.jobs import Status

from runs import db
from runs.journal.admission import first_of_each_unserved
from runs.models import Run
from runs.runner.consumer import runner

logger = logging.getLogger(__name__)
SWEEP_SECONDS = 2
TASK = "run.start"
LOOK_SECONDS = 0.5
_AGAIN = 1  # The priority of a run that is offered again: ahead of the rest, whose turns count down from 0.

_sender = App(connector=DjangoConnector())


async def _offer(run_id: str, payer: str | None = None) -> None:
    local = runner()
    local.spawn(local.run_start({"run_id": run_id}))  # Not awaited, so that many claims can share a commit.
    await asyncio.sleep(0)  # It now counts toward the load.
    await local.until_there_is_room()  # Jobs are taken one at a time, so a full worker leaves the next to others.


def enqueue(run_id: str, payer: str) -> None:
    """On Django's connection, so the job is stored with the run, or not at all.

    Payers take turns: a run joins the round that is being served, or else the one after its payer's last.
    """
    rounds = _offers().filter(priority__lt=_AGAIN)
    ends = rounds.aggregate(current=Max("priority", default=0), own=Min("priority", filter=Q(args__payer=payer)))
    priority = ends["current"] if ends["own"] is None else ends["own"] - 1
    _sender.configure_task(TASK, queueing_lock=run_id, priority=priority).defer(run_id=run_id, payer=payer)


def _offers() -> QuerySet[ProcrastinateJob]:
    return ProcrastinateJob.objects.filter(task_name=TASK, status="todo")


async def take_runs() -> None:
    """Until cancelled. The runs that were taken go on."""
    async with asyncio.TaskGroup() as both:
        both.create_task(db.repeat(lambda: db.call(_sweep), SWEEP_SECONDS))
        both.create_task(db.repeat(_serve_the_unserved, LOOK_SECONDS))
        both.create_task(_keep_working())


async def _serve_the_unserved() -> None:
    """A full worker takes no jobs. It still starts a run for a payer that has none, if no other worker has by now."""
    local = runner()
    if local.load >= settings.PLNT.max_live_runs:
        for run_id in await db.read(first_of_each_unserved, LOOK_SECONDS):
            await local.run_start({"run_id": run_id})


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
    waiting = Run.objects.active().filter(runner=None).values_list("id", flat=True)
    silent = Q(worker=None) | Q(worker__last_heartbeat__lt=Now() - timedelta(minutes=1))
    dropped = ProcrastinateJob.objects.filter(silent, task_name=TASK, status="doing")
    for job in dropped.values_list("id", flat=True):
        with contextlib.suppress(ConnectorException):  # Another worker's sweep was first.
            async_to_sync(_sender.job_manager.finish_job_by_id_async)(job, Status.FAILED, delete_job=True)
    for job in _offers().exclude(queueing_lock__in=waiting).values_list("id", flat=True):
        _sender.job_manager.cancel_job_by_id(job, delete_job=True)
    for run_id in waiting.exclude(id__in=_offers().values("queueing_lock")).order_by("id"):
        with contextlib.suppress(AlreadyEnqueued):
            _sender.configure_task(TASK, queueing_lock=run_id, priority=_AGAIN).defer(run_id=run_id)
