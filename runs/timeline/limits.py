"""A run's limits, beside how much of each it used."""

from dataclasses import dataclass

from runs.kernel.limits.catalog import CATALOG, Limit
from runs.kernel.limits.units import spell
from runs.models import Run


@dataclass(frozen=True)
class LimitUse:
    limit: Limit
    value: str
    peak: str
    share: float


def limit_rows(run: Run) -> list[LimitUse]:
    """The fullest first."""
    rows = []
    for name, value in run.setup.limits.items():
        limit, peak = CATALOG[name], (run.peaks or {}).get(name)
        share = 100 * peak / value if peak and value else 0
        rows.append(LimitUse(limit, spell(limit, value), spell(limit, peak) if peak else "", share))
    return sorted(rows, key=lambda row: -row.share)
