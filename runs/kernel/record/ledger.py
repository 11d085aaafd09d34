"""A run's money and tokens: reserve before each attempt at a model call, settle after it.

Money is whole microUSD, rounded up once per attempt. What is charged and held never passes a limit,
unless a server reports more than the output cap and the size of the request allowed.
"""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from runs.kernel.limits.meters import Meters
from runs.kernel.messages import Usage
from runs.kernel.record.prices import Prices
from runs.kernel.text import Json

COST, TOKENS = "llm_cost_microusd", "llm_total_tokens"
BYTES_PER_TOKEN = 4  # For estimates only, never for a reservation.
_HELD = "held"  # The key under which meters count reservations, apart from what is settled.

Unit = Literal["microusd", "tokens"]
UNITS: dict[str, Unit] = {COST: "microusd", TOKENS: "tokens"}
Basis = Literal["held", "measured", "upper_bound", "free"]


@dataclass(frozen=True, slots=True)
class Receipt:
    """One attempt. While it is held, it is charged in full: that stands if the process dies."""

    attempt: int
    agent_id: str
    model: str
    basis: Basis
    reserved_tokens: int
    charged_tokens: int
    reserved_microusd: int | None  # None: the model has no price.
    charged_microusd: int | None
    prompt_tokens: int = 0  # These two are estimates unless the basis is `measured`.
    completion_tokens: int = 0
    cache_read_tokens: int = 0  # Parts of `prompt_tokens`.
    cache_write_tokens: int = 0
    saved_microusd: int = 0  # Against the same call with no cache. Below 0 where writing it cost more.

    def reserved(self, unit: Unit) -> int:
        return self.reserved_tokens if unit == "tokens" else self.reserved_microusd or 0

    def charged(self, unit: Unit) -> int:
        return self.charged_tokens if unit == "tokens" else self.charged_microusd or 0

    def payload(self) -> Json:
        reserved, charged = self.reserved_microusd, self.charged_microusd
        released = None if reserved is None else max(0, reserved - (charged or 0))
        return {
            "basis": self.basis,
            "reserved": {"tokens": self.reserved_tokens, "microusd": reserved},
            "charged": {"tokens": self.charged_tokens, "microusd": charged},
            "released": {"tokens": max(0, self.reserved_tokens - self.charged_tokens), "microusd": released},
            "cache_read_tokens": self.cache_read_tokens,
            "cache_write_tokens": self.cache_write_tokens,
            "saved_microusd": self.saved_microusd,
        }


class Room(NamedTuple):
    """What is left of a limit or a shared budget, once the calls in flight are left out of account."""

    name: str
    unit: Unit
    left: int


class Shortage(NamedTuple):
    """What a call needs of one limit or shared budget."""

    limit: str
    needed: int
    unit: Unit

    def words(self, value: int, remaining: int) -> str:
        unit = "microUSD" if self.unit == "microusd" else "tokens"
        return (
            f"{self.limit} limit {value} {unit} would be exceeded: "
            f"the next call requires a {self.needed} {unit} reservation with {remaining} remaining"
        )


class Ledger:
    def __init__(self, earlier: Iterable[Receipt] = ()) -> None:
        self.receipts = {receipt.attempt: receipt for receipt in earlier}
        self._attempts = itertools.count(max(self.receipts, default=0) + 1)

    def ask(self, agent_id: str, model: str, prices: Prices | None, prompt_bound: int, output_cap: int) -> Receipt:
        """The reservation that an attempt needs. It holds nothing yet."""
        tokens = prompt_bound + output_cap
        microusd = prices.bound(prompt_bound, output_cap) if prices else None
        return Receipt(next(self._attempts), agent_id, model, "held", tokens, tokens, microusd, microusd)

    def hold(self, meters: Meters, held: Receipt) -> None:
        for name, unit in UNITS.items():
            meters.add(name, held.reserved(unit), _HELD)
        self.receipts[held.attempt] = held

    def settle(self, meters: Meters, settled: Receipt) -> None:
        for name, unit in UNITS.items():
            meters.add(name, -settled.reserved(unit), _HELD)
            meters.add(name, settled.charged(unit))
        self.receipts[settled.attempt] = settled

    def withdraw(self, meters: Meters, held: Receipt) -> None:
        """An attempt that never got room leaves no receipt."""
        self.settle(meters, free(held))
        del self.receipts[held.attempt]


def needs(scope: Meters, asked: Receipt) -> list[Shortage]:
    """Of this scope's limits. A call that costs nothing needs nothing of a limit on cost, even an overspent one."""
    return [
        Shortage(name, needed, unit)
        for name, unit in UNITS.items()
        if scope.limits.get(name) is not None and (needed := asked.reserved(unit))
    ]


def left(scope: Meters, name: str) -> int:
    """Of a limit that is on, not counting calls in flight."""
    return max(0, (scope.limits[name] or 0) - scope.used(name))


def lacking(scope: Meters, needed: list[Shortage]) -> Shortage | None:
    """The first need that does not fit beside the calls in flight."""
    for need in needed:
        if need.needed > left(scope, need.limit) - scope.used(need.limit, _HELD):
            return need
    return None


def fits(meters: Meters, asked: Receipt) -> bool:
    """Under every limit, beside the calls in flight."""
    return not any(lacking(scope, needs(scope, asked)) for scope in meters.scopes)


def note_peaks(meters: Meters, asked: Receipt) -> None:
    for name, unit in UNITS.items():
        meters.note(name, meters.scopes[0].used(name) + asked.reserved(unit))


def hopeless(meters: Meters, asked: Receipt) -> tuple[Meters, Shortage] | None:
    """The first need that would not fit even with no call in flight, and its scope."""
    for scope in meters.scopes:
        for need in needs(scope, asked):
            if need.needed > left(scope, need.limit):
                return scope, need
    return None


def measured(held: Receipt, prices: Prices | None, usage: Usage) -> Receipt:
    charge = prices.charge(usage) if prices else None
    saved = prices.saved(usage) if prices and (usage.cache_read or usage.cache_write) else 0
    return Receipt(
        held.attempt,
        held.agent_id,
        held.model,
        "measured",
        held.reserved_tokens,
        usage.prompt + usage.completion,
        held.reserved_microusd,
        charge,
        usage.prompt,
        usage.completion,
        usage.cache_read,
        usage.cache_write,
        saved,
    )


def free(held: Receipt) -> Receipt:
    return replace(held, basis="free", charged_tokens=0, charged_microusd=None if held.reserved_microusd is None else 0)


def unmeasured(held: Receipt, prompt_estimate: int = 0, completion_estimate: int = 0) -> Receipt:
    return replace(held, basis="upper_bound", prompt_tokens=prompt_estimate, completion_tokens=completion_estimate)


def overrun(held: Receipt, prices: Prices | None, usage: Usage | None) -> Receipt:
    """A reply that was cut off far past its cap is charged what is known or the reservation, whichever is more."""
    known = measured(held, prices, usage or Usage(0, 0))
    microusd = None if held.reserved_microusd is None else max(held.reserved_microusd, known.charged_microusd or 0)
    tokens = max(held.reserved_tokens, known.charged_tokens)
    return replace(known, basis="upper_bound", charged_tokens=tokens, charged_microusd=microusd, saved_microusd=0)


def usage_of(receipts: Iterable[Receipt], limits: Mapping[str, int | None], calls: Mapping[str, int]) -> Json:
    """A run's `usage`."""
    receipts = list(receipts)
    complete = all(receipt.basis in ("measured", "free") for receipt in receipts)

    def budget(limit: int | None, charged: int) -> Json | None:
        if limit is None:
            return None
        state = "complete" if complete else "incomplete"
        return {"limit": limit, "charged": charged, "remaining": max(0, limit - charged), "state": state}

    return {
        "model_calls": len(receipts),
        "prompt_tokens": sum(receipt.prompt_tokens for receipt in receipts),
        "completion_tokens": sum(receipt.completion_tokens for receipt in receipts),
        "cache_read_tokens": sum(receipt.cache_read_tokens for receipt in receipts),
        "cache_write_tokens": sum(receipt.cache_write_tokens for receipt in receipts),
        "saved_microusd": sum(receipt.saved_microusd for receipt in receipts),
        "tokens_estimated": not complete,
        "calls": dict(calls),
        "llm_budget": {
            "cost": budget(limits[COST], sum(receipt.charged_microusd or 0 for receipt in receipts)),
            "total_tokens": budget(limits[TOKENS], sum(receipt.charged_tokens for receipt in receipts)),
        },
        "llm_spend": _spend([receipt for receipt in receipts if receipt.basis != "free"]),
    }


def charged_microusd(receipts: Iterable[Receipt]) -> int | None:
    """The accounting bound on a run's cost. None when all that may have been billed is unpriced."""
    charges = [receipt.charged_microusd for receipt in receipts if receipt.basis != "free"]
    return None if charges and set(charges) == {None} else sum(filter(None, charges))


def _spend(billed: list[Receipt]) -> Json:
    if charged_microusd(billed) is None:
        return {"state": "unpriced", "microusd": None}
    known = [r.charged_microusd for r in billed if r.basis == "measured" and r.charged_microusd is not None]
    return {"state": "available" if len(known) == len(billed) else "incomplete", "microusd": sum(known)}
