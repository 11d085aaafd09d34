"""What a tariff makes a call cost, in whole microUSD, rounded up."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from runs.kernel.documents.host_schema import Model, Rates, Tariff, Tier
from runs.kernel.messages import Usage

_SCALE = 10**12  # Prices are held as whole parts of a microUSD, so that no float touches a charge.


class CacheRule(NamedTuple):
    """Multiples of the price of input."""

    read: str = "1"  # These two stand in for prices that a tariff lacks.
    write: str = "1"
    least_write: str = "0"


class ScaledRates(NamedTuple):
    fresh: int
    cache_read: int
    cache_write: int
    output: int

    def bound(self, prompt: int, completion: int) -> int:
        return _rounded_up(prompt * max(self.fresh, self.cache_read, self.cache_write) + completion * self.output)

    def charge(self, usage: Usage) -> int:
        fresh = usage.prompt - usage.cache_read - usage.cache_write
        inputs = fresh * self.fresh + usage.cache_read * self.cache_read + usage.cache_write * self.cache_write
        return _rounded_up(inputs + usage.completion * self.output)


@dataclass(frozen=True)
class Prices:
    usual: ScaledRates
    tiers: tuple[tuple[Tier, ScaledRates], ...]
    dearest: ScaledRates

    def bound(self, prompt: int, completion: int) -> int:
        """At the dearest tier, whichever will apply."""
        return self.dearest.bound(prompt, completion)

    def charge(self, usage: Usage) -> int:
        """The provider's own figure, or else the price at the tier that applies now."""
        return self._rates_for(usage).charge(usage) if usage.microusd is None else usage.microusd

    def saved(self, usage: Usage) -> int:
        """By the cache. It is negative for a call that mostly wrote to it."""
        rates = self._rates_for(usage)
        return rates.charge(usage._replace(cache_read=0, cache_write=0)) - rates.charge(usage)

    def _rates_for(self, usage: Usage) -> ScaledRates:
        for tier, rates in self.tiers:
            if tier.applies(usage.prompt, datetime.now(UTC)):
                return rates
        return self.usual


def prices_for(model: Model, *, caches_for_an_hour: bool = False) -> Prices | None:
    tariff = model.reservation_tariff
    return prices_of(tariff, _cache_rule(model, caches_for_an_hour)) if tariff else None


def _cache_rule(model: Model, for_an_hour: bool) -> CacheRule:
    """Planter asks Claude to cache, so a tariff that says nothing of the cache gets Anthropic's own rates for it."""
    if not model.follows_claude:
        return CacheRule()
    # Another maker's model may be served in Anthropic's protocol, with a smaller discount.
    is_claude = model.base_url is None or "claude" in model.name.lower()
    asked = (model.params.model_extra or {}).get("cache_control")
    for_an_hour = for_an_hour or (isinstance(asked, dict) and asked.get("ttl") == "1h")
    return CacheRule(read="0.1" if is_claude else "1", write="1.25", least_write="2" if for_an_hour else "0")


@lru_cache(maxsize=256)
def prices_of(tariff: Tariff, rule: CacheRule | None = None) -> Prices:
    rule = rule or CacheRule()
    usual = _scaled(tariff, rule)
    tiers = tuple((tier, _scaled(tier, rule)) for tier in tariff.tiers)
    every = [usual, *(rates for _, rates in tiers)]
    return Prices(usual, tiers, ScaledRates(*map(max, zip(*every, strict=True))))


def _scaled(rates: Rates, rule: CacheRule) -> ScaledRates:
    def scale(price: float | None, times_input: str = "1") -> int:
        exact = Decimal(repr(rates.input_per_million)) * Decimal(times_input) if price is None else Decimal(repr(price))
        return math.ceil(exact * _SCALE)

    return ScaledRates(
        fresh=scale(rates.input_per_million),
        cache_read=scale(rates.cached_input_per_million, rule.read),
        cache_write=max(scale(rates.cache_write_per_million, rule.write), scale(None, rule.least_write)),
        output=scale(rates.output_per_million),
    )


def _rounded_up(scaled: int) -> int:
    return -(-scaled // _SCALE)
