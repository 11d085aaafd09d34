"""Sending traces over OTLP/HTTP, on a thread of their own. A trace that is sent twice has the same ids both times."""

import asyncio
import hashlib
import logging
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import islice

from django.utils import timezone
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from runs import db
from runs.config import policy
from runs.models import Run
from runs.models.outbox import MOST_TRIES, PendingTrace, pause_after
from runs.tracing.spans import trace_run

logger = logging.getLogger(__name__)
RUNS_AT_ONCE = 50
SPANS_PER_REQUEST = 512
HOLD_SECONDS = 120

_lane = db.Threads("traces", threads=1)


class _RunTracer(IdGenerator, SpanProcessor):
    """Makes the spans of one run at a time. Unless it joins its caller's, a trace has its run's id."""

    def __init__(self) -> None:
        self._run_id = ""
        self._started = 0
        self._ended: list[ReadableSpan] = []
        resource = Resource.create({SERVICE_NAME: "planter"}).merge(OTELResourceDetector().detect())
        provider = TracerProvider(resource=resource, id_generator=self, shutdown_on_exit=False)
        provider.add_span_processor(self)
        self._tracer = provider.get_tracer("planter")

    def spans_of(self, run: Run, traceparent: str | None) -> list[ReadableSpan]:
        self._run_id = run.id
        self._started = 0
        self._ended = []
        caller = TraceContextTextMapPropagator().extract({"traceparent": traceparent or ""}, Context())
        trace_run(run, self._tracer, caller, _models_of(run.setup.recipe["policy"]))
        return self._ended

    def generate_trace_id(self) -> int:
        return int(self._run_id, 16)

    def generate_span_id(self) -> int:
        self._started += 1
        return int.from_bytes(hashlib.blake2b(f"{self._run_id} {self._started}".encode(), digest_size=8).digest())

    def on_end(self, span: ReadableSpan) -> None:
        self._ended.append(span)


_tracer = cache(_RunTracer)
_exporter = cache(OTLPSpanExporter)


async def send_due() -> None:
    try:
        while await _lane(_send_some):
            pass
    except asyncio.CancelledError:
        # Or its retries would hold up the exit.
        _exporter().shutdown()  # type: ignore[no-untyped-call]
        _exporter.cache_clear()
        raise


def _send_some() -> bool:
    """Whether there may be more to send now."""
    taken = PendingTrace.objects.take(RUNS_AT_ONCE, HOLD_SECONDS)
    rows = PendingTrace.objects.filter(run_id__in=[pending.run_id for pending in taken])
    if _export(_spans_of(taken)):
        rows.delete()
        return len(taken) == RUNS_AT_ONCE
    if given_up := rows.filter(tries__gte=MOST_TRIES).delete()[0]:
        logger.warning("The traces of %d runs were given up, since the collector has not taken them", given_up)
    for tries in {pending.tries for pending in taken}:
        rows.filter(tries=tries).update(due_at=timezone.now() + pause_after(tries))
    return False


def _export(spans: Iterator[ReadableSpan]) -> bool:
    exporter = _exporter()
    while request := list(islice(spans, SPANS_PER_REQUEST)):
        if exporter.export(request) is not SpanExportResult.SUCCESS:
            return False
    return True


def _spans_of(taken: Sequence[PendingTrace]) -> Iterator[ReadableSpan]:
    """A run that has been pruned meanwhile has none."""
    parents = {pending.run_id: pending.traceparent for pending in taken}
    runs = Run.objects.filter(id__in=parents).select_related("setup").defer("message", "input", "answer", "result")
    for run in runs:
        try:
            yield from _tracer().spans_of(run, parents[run.id])
        except db.UNAVAILABLE:
            raise
        except Exception:  # It must not keep the others from being sent.
            logger.exception("Run %s could not be made into a trace", run.id)


@lru_cache(maxsize=64)
def _models_of(revision: int) -> dict[str, str]:
    installed = policy.revision(revision).document["install"]
    return {alias: provider["model"] for alias, provider in installed.items() if provider["source"] == "llm"}
