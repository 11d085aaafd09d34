"""Prometheus metrics. They are read from the database when asked for, so a run pays nothing and all processes agree."""

from collections.abc import Iterator, Mapping

from django.db.models import Count
from django.http import HttpResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from console.operations.totals import RunningTotals
from runs.kernel.limits.catalog import CATALOG
from runs.models import Run, Runner
from runs.timeline.wording import GUARDRAILS, OUTCOMES


class Installation(Collector):
    def __init__(self) -> None:
        self._totals = RunningTotals()

    def collect(self) -> Iterator[Metric]:
        totals = self._totals.current()
        outcomes = {name: totals[f"outcome:{name}"] for name in OUTCOMES}
        yield _counter("planter_runs", "Runs that have ended.", "outcome", outcomes)
        trips = {code.partition("/")[2]: totals[f"cause:{code}"] for code in GUARDRAILS}
        yield _counter("planter_guardrail_trips", "Runs that a guardrail ended.", "guardrail", trips)
        breaches = {name: totals[f"cause:{name}"] for name in CATALOG} | {
            key.removeprefix("cause:"): count for key, count in totals.items() if _is_limit(key)
        }
        yield _counter("planter_limit_breaches", "Runs that a limit or a budget ended.", "limit", breaches)
        yield CounterMetricFamily("planter_withheld_answers", "Answers given before reading.", totals["withheld"])
        yield CounterMetricFamily("planter_tokens", "Tokens of runs that have ended.", totals["tokens"])
        yield CounterMetricFamily("planter_charged_usd", "Charged to runs that have ended.", totals["microusd"] / 1e6)
        live = dict(Run.objects.live().values_list("status").order_by().annotate(Count("id")))
        yield GaugeMetricFamily("planter_running_runs", "Runs in progress.", live.get("running", 0))
        yield GaugeMetricFamily("planter_queued_runs", "Runs that wait for a place.", live.get("queued", 0))
        yield GaugeMetricFamily("planter_runners", "Processes that can host runs.", Runner.objects.count())


def _is_limit(key: str) -> bool:
    """A cause is a limit's name, or else an error's code, which has a slash."""
    return key.startswith("cause:") and "/" not in key


def _counter(name: str, meaning: str, label: str, values: Mapping[str, int]) -> Metric:
    family = CounterMetricFamily(name, meaning, labels=[label])
    for value, count in values.items():
        family.add_metric([value], count)
    return family


_registry = CollectorRegistry()
_registry.register(Installation())
ProcessCollector(registry=_registry)


def scrape() -> HttpResponse:
    return HttpResponse(generate_latest(_registry), CONTENT_TYPE_PLAIN_0_0_4)
