"""A run's money and tokens: reserve before each attempt at a model call, settle after it.

Money is whole microUSD, rounded up once per attempt. What is charged and held never passes a limit,
unless a server reports more than the output cap and the size of the request allowed.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from runs.kernel.limits.catalog import CATALOG
from runs.kernel.limits.meters import Meters
from runs.kernel.messages import Usage
from runs.kernel.record.prices import Prices
from runs.kernel.text import Json

COST, TOKENS = "llm_cost_microusd", "llm_total_tokens"
BYTES_PER_TOKEN = 4  # For estimates only, never for a reservation.
_UNITS = {COST: "microUSD", TOKENS: "tokens"}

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

    def payload(self) -> Json:
        def amounts(tokens: int, microusd: int | None) -> Json:
            return {"tokens": tokens, "microusd": microusd}

        freed = (
            None if self.reserved_microusd is None else max(0, self.reserved_microusd - (self.charged_microusd or 0))
        )
        return {
            "basis": self.basis,
            "reserved": amounts(self.reserved_tokens, self.reserved_microusd),
            "charged": amounts(self.charged_tokens, self.charged_microusd),
            "released": amounts(max(0, self.reserved_tokens - self.charged_tokens), freed),
        }


class Room(NamedTuple):
    """What is left of a limit or a shared budget, once the calls in flight are left out of account."""

    name: str
    unit: Literal["microusd", "tokens"]
    left: int


class Overdrawn(Exception):
    def __init__(self, limit: str, scope: Meters, needed: int) -> None:
        value = scope.limits[limit] or 0
        words = shortfall(limit, value, _UNITS[limit], needed, value - scope.used(limit))
        super().__init__(f"{words}; {CATALOG[limit].cure}")
        self.limit, self.scope = limit, scope


def shortfall(name: str, limit: int, unit: str, needed: int, remaining: int) -> str:
    return (
        f"{name} limit {limit} {unit} would be exceeded: "
        f"the next call requires a {needed} {unit} reservation with {max(0, remaining)} remaining"
    )


class Ledger:
    def __init__(self) -> None:
        self.receipts: dict[int, Receipt] = {}

    def reserve(
        self, meters: Meters, agent_id: str, model: str, prices: Prices | None, prompt_bound: int, output_cap: int
    ) -> Receipt:
        tokens = prompt_bound + output_cap
        microusd = prices.bound(prompt_bound, output_cap) if prices else None
        for limit, needed in (COST, microusd or 0), (TOKENS, tokens):
            if scope := meters.overdrawn_by(limit, needed):
                raise Overdrawn(limit, scope, needed)
        meters.add(COST, microusd or 0)
        meters.add(TOKENS, tokens)
        receipt = Receipt(len(self.receipts) + 1, agent_id, model, "held", tokens, tokens, microusd, microusd)
        self.receipts[receipt.attempt] = receipt
        return receipt

    def settle(self, meters: Meters, settled: Receipt) -> None:
        meters.add(COST, (settled.charged_microusd or 0) - (settled.reserved_microusd or 0))
        meters.add(TOKENS, settled.charged_tokens - settled.reserved_tokens)
        self.receipts[settled.attempt] = settled


def measured(held: Receipt, prices: Prices | None, usage: Usage) -> Receipt:
    return replace(
        held,
        basis="measured",
        charged_tokens=usage.prompt + usage.completion,
        charged_microusd=prices.charge(usage) if prices else None,
        prompt_tokens=usage.prompt,
        completion_tokens=usage.completion,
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
    return replace(known, basis="upper_bound", charged_tokens=tokens, charged_microusd=microusd)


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
