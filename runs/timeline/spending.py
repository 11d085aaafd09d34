"""Where a run's money went: by agent, and to the tool results that later steps sent again."""

import json
from bisect import bisect_right
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Any

from django.db.models import Count, F, Q, Sum
from django.db.models.functions import Left, Length

from runs.config import policy
from runs.kernel.record.ledger import BYTES_PER_TOKEN
from runs.kernel.text import Json
from runs.models import Receipt, Run
from runs.record import steps_of
from runs.timeline.wording import Words, describe

MOST_RESULTS = 8
_START = 200  # Characters by which a result in the trace is found in the transcript.


def by_agent(run: Run) -> list[Any]:
    """A reservation is no charge, and an attempt that never ran is no call."""
    held, made = Q(basis="held"), ~Q(basis="free")
    totals = {
        "calls": Count("id", filter=made),
        "tokens": Sum(F("prompt_tokens") + F("completion_tokens")),
        "cached": Sum("cache_read_tokens"),
        "saved": Sum("saved_microusd"),
        "priced": Count("reserved_microusd"),
        "microusd": Sum("charged_microusd", filter=~held, default=0),
        "held": Sum("reserved_microusd", filter=held, default=0),
        "bounded": Sum("charged_microusd", filter=Q(basis="upper_bound"), default=0),
    }
    rows: Any = run.receipts.values("agent_id", "model").annotate(**totals).order_by()
    return sorted(rows, key=lambda row: (-row["microusd"], -row["tokens"]))


@dataclass
class Requests:
    """Those of one agent's conversation, in order."""

    positions: list[int] = field(default_factory=list)
    prices: list[float] = field(default_factory=lambda: [0.0])  # Running sums of what one token sent cost.
    is_priced: bool = True

    def add(self, position: int, price: float | None) -> None:
        self.positions.append(position)
        self.prices.append(self.prices[-1] + (price or 0))
        self.is_priced = self.is_priced and price is not None


@dataclass
class Resent:
    seq: int
    words: Words
    requests: Requests
    sizes: list[tuple[int, int]]  # From which request on it had how many characters. 0: it was removed.
    times: int = 0
    total_tokens: int = 0
    microusd: int | None = None

    @property
    def tokens(self) -> int:
        return self.sizes[0][1] // BYTES_PER_TOKEN

    @property
    def was_removed(self) -> bool:
        return self.sizes[-1][1] == 0

    def shrink(self, position: int, characters: int) -> None:
        if not self.was_removed:
            first = max(self.sizes[-1][0], bisect_right(self.requests.positions, position))
            self.sizes.append((first, characters))

    def add_up(self) -> None:
        prices, cost = self.requests.prices, 0.0
        ends = [first for first, _ in self.sizes[1:]] + [len(self.requests.positions)]
        for (first, characters), end in zip(self.sizes, ends, strict=True):
            if tokens := characters // BYTES_PER_TOKEN:
                self.times += end - first
                self.total_tokens += tokens * (end - first)
                cost += tokens * (prices[end] - prices[first])
        self.microusd = round(cost) if self.requests.is_priced else None


def costliest_results(run: Run) -> list[Resent]:
    results, in_transcript = _results_of(run)
    for branch, position, trim in (
        run.entries.filter(kind="trim").order_by("number").values_list("branch", "position", "data")
    ):
        kept = in_transcript[branch]
        for at, characters in trim.get("cut", ()):
            if at in kept:
                kept[at].shrink(position, characters)
        summarised = [at for at in kept if at < trim["before"]] if "before" in trim else []
        for at in *trim.get("removed", ()), *summarised:
            if at in kept:
                kept.pop(at).shrink(position, 0)
    for result in results:
        result.add_up()
    sent = (result for result in results if result.times)
    return sorted(sent, key=lambda result: (-(result.microusd or 0), -result.total_tokens))[:MOST_RESULTS]


def _results_of(run: Run) -> tuple[list[Resent], dict[str, dict[int, Resent]]]:
    """Those that go back to a model, which a workflow's and a program's do not. Also by branch and position."""
    places, prices = _places_of_results(run), _prices_of_tokens_sent(run)
    requests: dict[str, Requests] = {}
    calls: dict[int, tuple[int, Words]] = {}
    results: list[Resent] = []
    in_transcript: dict[str, dict[int, Resent]] = defaultdict(dict)
    for seq, event in enumerate(steps_of(run, most_output=_START), run.after_seq + 1):
        payload: Json = json.loads(event.payload)
        own = requests.get(event.agent_id)
        if event.kind == "agent_spawned":
            requests[event.agent_id] = Requests()
        elif event.kind == "model_call" and own and payload["step"] and payload["attempt"] in prices:
            own.add(payload.get("position", 0), prices[payload["attempt"]])
        elif event.kind == "tool_call":
            calls[payload["call"]] = seq, describe(event.kind, payload)
        elif event.kind == "tool_result":
            found = places[payload["tool"], payload["output"][:_START]]
            branch, position, characters = found.popleft() if found else ("", -1, len(payload["output"]))
            if own and "inside" not in payload and payload["call"] in calls:
                results.append(Resent(*calls[payload["call"]], own, [(len(own.positions), characters)]))
                in_transcript[branch][position] = results[-1]
    return results, in_transcript


def _places_of_results(run: Run) -> dict[tuple[str, str], deque[tuple[str, int, int]]]:
    places: dict[tuple[str, str], deque[tuple[str, int, int]]] = defaultdict(deque)
    entries = run.entries.filter(kind="result").order_by("number")
    for data, start, *place in entries.values_list("data", Left("text", _START), "branch", "position", Length("text")):
        places[data.get("tool"), start].append(tuple(place))
    return places


def _prices_of_tokens_sent(run: Run) -> dict[int, float | None]:
    """By attempt, of those that were made. It is what the call was charged for input, so the cache is in it."""
    installed = policy.revision(run.setup.recipe["policy"]).document["install"]
    return {
        receipt.attempt: _price_of_a_token_sent(receipt, installed.get(receipt.model, {}).get("reservation_tariff"))
        for receipt in run.receipts.exclude(basis="free")
    }


def _price_of_a_token_sent(receipt: Receipt, tariff: Json | None) -> float | None:
    if receipt.charged_microusd is None:
        return None
    if tariff is None or receipt.basis == "held":
        return 0
    if receipt.basis != "measured" or not receipt.prompt_tokens:
        return float(tariff["input_per_million"])
    for_output: float = receipt.completion_tokens * tariff["output_per_million"]
    return max(0, receipt.charged_microusd - for_output) / receipt.prompt_tokens
