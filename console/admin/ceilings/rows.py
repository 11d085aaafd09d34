"""One row of the editor: a limit, the ceiling typed for it, and what each bundle would get under that."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from console.admin.ceilings.changes import when_unset
from runs.config.cache import ConfigCache
from runs.kernel.documents.bundle import Bundle as LoadedBundle
from runs.kernel.documents.host import Host
from runs.kernel.documents.manifest import Manifest
from runs.kernel.errors import Refusal
from runs.kernel.limits.catalog import Limit
from runs.kernel.limits.units import raw_unit, spell, spell_range
from runs.kernel.terms.resolve import RUN_CLOCKS, Effective, resolve_limits
from runs.models import Bundle

MOST_ASKS_SHOWN = 3


class Ask(NamedTuple):
    bundle: str
    words: str
    tone: str


def stored_bundles() -> list[LoadedBundle]:
    return ConfigCache.current().get(_load_bundles)


def _load_bundles() -> list[LoadedBundle]:
    bundles = []
    for row in Bundle.objects.select_related("current"):
        with suppress(Refusal):  # One that no longer loads runs under no ceilings at all.
            bundles.append(row.current.load())
    return bundles


@dataclass
class Row:
    limit: Limit
    field: Any
    ceiling: int | None  # As typed, or as saved if what was typed is at fault. None leaves the built-in one.
    saved: int | None
    host: Host
    bundles: list[LoadedBundle]

    def __post_init__(self) -> None:
        limit = self.limit
        self.default, self.range, self.unit = spell(limit, limit.default), spell_range(limit), raw_unit(limit)
        self.is_run_clock = limit.name in RUN_CLOCKS
        self.unset = when_unset(limit)
        self.was = spell(limit, self.saved or limit.ceiling or limit.default)
        self.installed = self.ceiling or limit.ceiling or limit.default
        self.raw = f"{self.installed or 0:,}"
        self.human = spell(limit, self.installed)
        self._trial = Host.model_construct(install={}, limits={limit.name: self.ceiling} if self.ceiling else {})
        self.binding = self._resolve(Manifest()).source
        asks = sorted(self._asks(), key=lambda ask: ("bad", "warn", "").index(ask.tone))
        self.asks, self.more_asks = asks[:MOST_ASKS_SHOWN], asks[MOST_ASKS_SHOWN:]

    @property
    def is_changed(self) -> bool:
        return self.ceiling != self.saved

    @property
    def is_raised_in_vain(self) -> bool:
        """Whether it has just been raised, though a bundle that asks for nothing gets no more for it."""
        was = self.saved or self.limit.ceiling
        return self.limit.scope == "ordinary" and (self.installed or 0) > (was or 0) >= (self.limit.default or 0)

    @property
    def model_ceilings(self) -> list[tuple[str, str]]:
        models = self.host.models if self.limit.name == "llm_request_timeout_ms" else {}
        return [(alias, spell(self.limit, model.ceilings.request_timeout_ms)) for alias, model in models.items()]

    def _resolve(self, manifest: Manifest) -> Effective:
        return resolve_limits(manifest, self._trial, None)[self.limit.name]

    def _asks(self) -> Iterator[Ask]:
        name = self.limit.name
        for bundle in self.bundles:
            manifest = bundle.manifest
            if asked := manifest.limits.get(name):
                if asked > (self.installed or 0):
                    yield Ask(bundle.name, f"{spell(self.limit, asked)}, refused", "bad")
                else:
                    yield Ask(bundle.name, spell(self.limit, asked), "")
            elif self.is_run_clock and (seconds := manifest.budget.wall_seconds):
                words = spell(self.limit, max(1, round(seconds * 1000)))
                if self._resolve(Manifest(budget=manifest.budget)).source == "host":
                    yield Ask(bundle.name, f"{words}, cut to {self.human}", "warn")
                else:
                    yield Ask(bundle.name, words, "")
