"""What a tariff makes a call cost, in whole microUSD, rounded up."""

import math
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from runs.kernel.documents.host import Model, Tariff
from runs.kernel.messages import Usage

_SCALE = 10**12  # Prices are held as whole parts of a microUSD, so that no float touches a charge.
_CLAUDE_CACHE_WRITE = Decimal("1.25")  # Times the price of input.
_CLAUDE_CACHE_READ = Decimal("0.1")  # The newest models ask less.


class Prices(NamedTuple):
    fresh: int
    cache_read: int
    cache_write: int
    output: int

    def bound(self, prompt: int, completion: int) -> int:
        return -(-(prompt * max(self.fresh, self.cache_read, self.cache_write) + completion * self.output) // _SCALE)

    def charge(self, usage: Usage) -> int:
        fresh = usage.prompt - usage.cache_read - usage.cache_write
        inputs = fresh * self.fresh + usage.cache_read * self.cache_read + usage.cache_write * self.cache_write
        return -(-(inputs + usage.completion * self.output) // _SCALE)


def prices_for(model: Model) -> Prices | None:
    """Planter asks Claude to cache, so a tariff that says nothing of the cache gets Anthropic's own rates for it."""
    tariff = model.reservation_tariff
    if tariff is None:
        return None
    if not model.follows_claude:
        return prices_of(tariff)
    # Another maker's model may be served in Anthropic's protocol, with a smaller discount.
    is_claude = model.base_url is None or "claude" in model.name.lower()
    return prices_of(tariff, _CLAUDE_CACHE_READ if is_claude else Decimal(1), _CLAUDE_CACHE_WRITE)


@lru_cache(maxsize=256)
def prices_of(tariff: Tariff, read_factor: Decimal = Decimal(1), write_factor: Decimal = Decimal(1)) -> Prices:
    """The factors, times the price of input, stand in for cache prices that the tariff lacks."""

    def scaled(price: float | None, factor: Decimal = Decimal(1)) -> int:
        exact = Decimal(repr(tariff.input_per_million)) * factor if price is None else Decimal(repr(price))
        return math.ceil(exact * _SCALE)

    return Prices(
        fresh=scaled(tariff.input_per_million),
        cache_read=scaled(tariff.cached_input_per_million, read_factor),
        cache_write=scaled(tariff.cache_write_per_million, write_factor),
        output=scaled(tariff.output_per_million),
    )
