"""Where a run's money went: by agent, and to the tool results that each later step sent again."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

from django.db.models import Count, F, Sum

from runs.config import policy
from runs.kernel.record.ledger import BYTES_PER_TOKEN
from runs.kernel.text import byte_size
from runs.models import Event, Run
from runs.timeline.wording import Words, describe

MOST_RESULTS = 8


@dataclass
class Resent:
    seq: int
    words: Words
    tokens: int  # Estimated from its size.
    times: int
    microusd: int | None = None

    @property
    def total_tokens(self) -> int:
        return self.tokens * self.times


def by_agent(run: Run) -> list[Any]:
    totals = {
        "calls": Count("id"),
        "tokens": Sum(F("prompt_tokens") + F("completion_tokens")),
        "microusd": Sum("charged_microusd"),
    }
    rows: Any = run.receipts.values("agent_id", "model").annotate(**totals).order_by()
    return sorted(rows, key=lambda row: -row["tokens"])


def costliest_results(run: Run) -> list[Resent]:
    kinds = "model_call", "tool_call", "tool_result"
    calls: dict[int, tuple[int, Words]] = {}
    steps: Counter[str] = Counter()
    results: list[tuple[str, int, Resent]] = []
    for seq, agent, kind, text in (
        Event.objects.of_run(run).filter(kind__in=kinds).values_list("seq", "agent_id", "kind", "payload").iterator()
    ):
        payload = json.loads(text)
        if kind == "model_call":
            steps[agent] += 1
        elif kind == "tool_call":
            calls[payload["call"]] = seq, describe(kind, payload)
        elif steps[agent] and "inside" not in payload and payload["call"] in calls:
            tokens = byte_size(payload["output"]) // BYTES_PER_TOKEN
            results.append((agent, steps[agent], Resent(*calls[payload["call"]], tokens, 0)))
    # Only an agent's own results go back to a model. A workflow's go where its code sends them.
    agents = set(Event.objects.of_run(run).filter(kind="agent_spawned").values_list("agent_id", flat=True))
    prices = _input_prices(run)
    for agent, steps_before, result in results:
        result.times = steps[agent] - steps_before if agent in agents else 0
        result.microusd = round(result.total_tokens * prices[agent]) if agent in prices else None
    return sorted((result for _, _, result in results if result.times), key=lambda r: -r.total_tokens)[:MOST_RESULTS]


def _input_prices(run: Run) -> dict[str, float]:
    """By agent, at the tariff that the run started with."""
    installed = policy.revision(run.setup.recipe["policy"]).document["install"]
    tariffs = {
        agent: installed.get(model, {}).get("reservation_tariff")
        for agent, model in run.receipts.values_list("agent_id", "model")
    }
    return {agent: tariff["input_per_million"] for agent, tariff in tariffs.items() if tariff}
