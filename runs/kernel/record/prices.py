"""What a tariff makes a call cost, in whole microUSD, rounded up."""

import math
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from runs.kernel.documents.host import Tariff
from runs.kernel.messages import Usage

_SCALE = 10**12  # Prices are held as whole parts of a microUSD, so that no float touches a charge.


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


@lru_cache(maxsize=256)
def prices_of(tariff: Tariff) -> Prices:
    def scaled(price: float | None) -> int:
        return math.ceil(Decimal(repr(tariff.input_per_million if price is None else price)) * _SCALE)

    listed = tariff.input_per_million, tariff.cached_input_per_million, tariff.cache_write_per_million
    return Prices(*map(scaled, (*listed, tariff.output_per_million)))
