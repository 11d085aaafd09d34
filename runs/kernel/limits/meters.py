"""Use counted against limits. A run has one set of meters, and each of its agents may add a tighter one."""

from collections.abc import Mapping
from typing import Any


class Meters:
    def __init__(self, limits: Mapping[str, int | None], outer: Meters | None = None) -> None:
        self.limits = limits
        # Outermost first, so that when the run's limit and an agent's are both passed, the run's is reported.
        self.scopes: tuple[Meters, ...] = (*outer.scopes, self) if outer else (self,)
        self.peaks: dict[str, int] = outer.peaks if outer else {}
        self._used: dict[tuple[str, str], int] = {}

    def tightest(self, name: str) -> Meters:
        """The scope whose value for `name` binds."""
        if len(self.scopes) == 1:
            return self
        return min(self.scopes, key=lambda scope: scope.limits.get(name) or float("inf"))

    def value(self, name: str) -> int | None:
        return self.tightest(name).limits.get(name)

    def used(self, name: str, key: str = "") -> int:
        return self._used.get((name, key), 0)

    def note(self, name: str, amount: int) -> None:
        """Keep the run's peak use, by which the admin previews a change of ceilings."""
        if amount > self.peaks.get(name, 0):
            self.peaks[name] = amount

    def exceeded_by(self, name: str, amount: int) -> Meters | None:
        """The scope that one thing of this size would breach."""
        self.note(name, amount)
        for scope in self.scopes:
            if (limit := scope.limits.get(name)) is not None and amount > limit:
                return scope
        return None

    def overdrawn_by(self, name: str, amount: int, key: str = "") -> Meters | None:
        """The scope whose running total has no room for `amount` more."""
        for scope in self.scopes:
            total = scope._used.get((name, key), 0) + amount
            self.note(name, total)
            if (limit := scope.limits.get(name)) is not None and total > limit:
                return scope
        return None

    def add(self, name: str, amount: int, key: str = "") -> None:
        for scope in self.scopes:
            scope._used[name, key] = scope._used.get((name, key), 0) + amount

    def counts(self) -> list[Any]:
        """This scope's running totals, as JSON that `restore` takes."""
        return [[name, key, used] for (name, key), used in self._used.items()]

    def restore(self, counts: list[Any]) -> None:
        self._used |= {(name, key): used for name, key, used in counts}
