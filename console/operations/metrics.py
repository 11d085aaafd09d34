"""Prometheus metrics. They are read from the database when asked for, so a run pays nothing and all processes agree."""

from collections.abc import Iterator, Mapping

from django.db.models import Count, Sum
from django.http import HttpResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from console.operations.totals import RunningTotals
from console.spend.report import name_of
from runs.kernel.limits.catalog import CATALOG
from runs.models import Run, Runner, Spend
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
        yield from _spend()
        live = dict(Run.objects.live().values_list("status").order_by().annotate(Count("id")))
        yield GaugeMetricFamily("planter_running_runs", "Runs in progress.", live.get("running", 0))
        yield GaugeMetricFamily("planter_queued_runs", "Runs that wait for a place.", live.get("queued", 0))
        yield GaugeMetricFamily("planter_runners", "Processes that can host runs.", Runner.objects.count())


def _spend() -> Iterator[Metric]:
    """Without the calls in flight, whose reservations would make a counter fall."""
    sums = Sum("settled_tokens"), Sum("measured_microusd"), Sum("upper_bound_microusd")
    tokens, charged, unmeasured = {}, {}, {}
    for payer, used, measured, upper_bound in Spend.objects.values_list("payer").annotate(*sums):
        tenant = name_of(payer)
        tokens[tenant] = int(used)
        charged[tenant] = int(measured + upper_bound) / 1e6
        unmeasured[tenant] = int(upper_bound) / 1e6
    yield _counter("planter_tokens", "Tokens of model calls that have ended.", "tenant", tokens)
    yield _counter("planter_charged_usd", "Charged for model calls that have ended.", "tenant", charged)
    yield _counter("planter_upper_bound_usd", "The part of that which nothing measured.", "tenant", unmeasured)


def _is_limit(key: str) -> bool:
    """A cause is a limit's name, or else an error's code, which has a slash."""
    return key.startswith("cause:") and "/" not in key


def _counter(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = CounterMetricFamily(name, meaning, labels=[label])
    for value, count in values.items():
        family.add_metric([value], count)
    return family


_registry = CollectorRegistry()
_registry.register(Installation())
ProcessCollector(registry=_registry)


def scrape() -> HttpResponse:
    return HttpResponse(generate_latest(_registry), CONTENT_TYPE_PLAIN_0_0_4)
