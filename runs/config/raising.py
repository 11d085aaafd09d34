"""Raising the setting that binds a run: every change that it takes for a continued run to get the new value."""

from dataclasses import dataclass, field
from typing import NamedTuple

from runs import budgets
from runs.config import bundles as library
from runs.config import policy, tenants
from runs.config.binding import MODEL_TIMEOUT, STEPS, TOKEN_BUDGET, WALL, Binding
from runs.config.prepare import SessionOptions, recipe_for
from runs.config.setting_edit import put, with_setting
from runs.kernel.documents.bundle import Bundle, load_bundle
from runs.kernel.documents.host import Host, parse_host
from runs.kernel.documents.manifest import Manifest
from runs.kernel.errors import Refusal
from runs.kernel.limits.catalog import CATALOG, Limit
from runs.kernel.limits.units import MOST, kind_of, spell_as
from runs.kernel.terms.resolve import RUN_CLOCKS, installed_ceiling, resolve_limits
from runs.models import BundleVersion, Run, Tenant

_AGENT_KINDS = {STEPS: "count", TOKEN_BUDGET: "count", WALL: "ms"}


class Edit(NamedTuple):
    where: str
    name: str
    before: str
    after: str


def can_be_raised(run: Run, binding: Binding) -> bool:
    if binding.budget:
        return binding.budget.startswith("tenant_")
    if binding.is_invented or binding.was_lowered:
        return False
    return binding.limit is not None or binding.key in _AGENT_KINDS


def setting_name(binding: Binding) -> str:
    if binding.budget:
        return f"the {'daily' if 'daily' in binding.budget else 'monthly'} budget"
    return binding.name


@dataclass
class Raise:
    """A draft. Its steps raise `Refusal`, and nothing is stored before `save`."""

    run: Run
    binding: Binding
    edits: list[Edit] = field(default_factory=list)
    bundles: dict[str, Bundle] = field(default_factory=dict)  # Those that change.

    def __post_init__(self) -> None:
        self.revision = policy.revision()
        self.in_force = parse_host(policy.export(self.revision))
        self.host: Host = self.in_force
        recipe = recipe_for(SessionOptions(**self.run.session.choice))
        pinned = recipe.installs | {self.run.bundle: recipe.root}
        names = {self.run.bundle, self.binding.bundle}
        if missing := names - pinned.keys():
            raise Refusal("application/bundle_unavailable", f"{missing.pop()} is no longer installed for this run.")
        self._versions = {name: BundleVersion.objects.get(id=pinned[name].version) for name in names}
        self._budget = self._find_budget() if self.binding.budget else None
        self._new_budget: int | None = None
        self.today = self._value_today()

    @property
    def kind(self) -> str:
        """One of `limits.units`."""
        if self._budget:
            return "money"
        if self.binding.limit and self.binding.key != WALL:
            return kind_of(self.binding.limit)
        return _AGENT_KINDS[self.binding.key or ""]

    @property
    def suggestion(self) -> int:
        """Twice today's value, or more if that would not hold what the run is known to need."""
        limit, needed = self.binding.limit, (self.run.error or {}).get("needed", 0)
        if self._budget:
            needed += self._budget.settled
        elif limit and limit.effect != "caps" and limit.name not in RUN_CLOCKS:
            needed = max(needed, (self.run.peaks or {}).get(limit.name, 0) // 2 + 1)
        wanted = 2 * max(self.today, needed)
        if self.kind == "money":
            wanted = -(-wanted // 10_000) * 10_000  # Whole cents.
        return int(min(wanted, limit.maximum if limit else MOST))

    def to(self, value: int) -> None:
        key, limit = self.binding.key, self.binding.limit
        if self._budget:
            self._new_budget = value
            self._note(f"The tenant {self._budget.payer}", setting_name(self.binding), "money", self.today, value)
        elif key == WALL:
            self._raise_wall(value)
        elif limit:
            for name in RUN_CLOCKS if limit.name in RUN_CLOCKS else [limit.name]:  # Or the other stops it as soon.
                self._raise_limit(CATALOG[name], value)
        elif key:
            self._set_in_manifest(self.binding.bundle, key, value)
            self._note(f"The bundle {self.binding.bundle}", key, "count", self.today, value)

    def save(self, by: str) -> None:
        """Call it in a transaction."""
        if self.host is not self.in_force:
            note = f"Raised {setting_name(self.binding)} to continue the run {self.run}"
            policy.save(self.host, by, based_on=self.revision.number, note=note)
        for name, bundle in self.bundles.items():
            self._ensure_current(name)
            library.store(bundle, by)
        if self._budget:
            tenant = Tenant.objects.select_for_update().get(id=self._budget.payer)
            if self._budget.period == "day":
                tenants.set_budgets(tenant, self._new_budget, tenant.monthly_microusd, by)
            else:
                tenants.set_budgets(tenant, tenant.daily_microusd, self._new_budget, by)

    def _find_budget(self) -> budgets.Budget:
        payer = self.run.tenant_id or ""
        for budget in budgets.in_force([payer])[payer]:
            if budget.name == self.binding.budget:
                budget.read_use()
                return budget
        raise self._nothing_to_raise()

    def _value_today(self) -> int:
        key, limit, manifest = self.binding.key, self.binding.limit, self._manifest(self.binding.bundle)
        if self._budget:
            return self._budget.limit
        if key == STEPS:
            return manifest.runtime.max_steps
        if key == TOKEN_BUDGET:
            return manifest.budget.tokens
        if key == WALL and manifest.budget.wall_seconds:
            return round(manifest.budget.wall_seconds * 1000)
        value = self._effective(self.binding.bundle, limit.name if limit else RUN_CLOCKS[0])
        if value is None:
            raise self._nothing_to_raise()
        return value

    def _nothing_to_raise(self) -> Refusal:
        message = f"There is nothing to raise: {setting_name(self.binding)} has been taken off. Continue the run."
        return Refusal("run/nothing_to_raise", message, 409)

    def _manifest(self, bundle: str) -> Manifest:
        return (self.bundles.get(bundle) or self._versions[bundle].load()).manifest

    @property
    def _alias(self) -> str:
        return self.binding.model or self.run.model

    def _effective(self, bundle: str, name: str) -> int | None:
        return resolve_limits(self._manifest(bundle), self.host, self.host.models.get(self._alias))[name].value

    def _raise_wall(self, ms: int) -> None:
        bundle, before = self.binding.bundle, self._manifest(self.binding.bundle).budget.wall_seconds
        self._set_in_manifest(bundle, WALL, ms / 1000 if ms % 1000 else ms // 1000)
        self._note(f"The bundle {bundle}", WALL, "ms", round(before * 1000) if before else None, ms)
        for clock in RUN_CLOCKS:
            self._raise_limit(CATALOG[clock], ms)

    def _raise_limit(self, limit: Limit, value: int) -> None:
        if problem := limit.problem_with(value):
            raise Refusal("request/invalid", f"{limit.name} {problem}.")
        ceiling = installed_ceiling(limit, self.host) or limit.default or 0
        if ceiling < value:
            self._set_in_host(["limits", limit.name], value)
            self._note("The ceilings", limit.name, kind_of(limit), ceiling, value)
        model = self.host.models.get(self._alias)
        if limit.name == MODEL_TIMEOUT and model and model.ceilings.request_timeout_ms < value:
            self._set_in_host(["install", self._alias, "ceilings", "request_timeout_ms"], value)
            self._note(f"The model {self._alias}", "Deadline", "ms", model.ceilings.request_timeout_ms, value)
        for bundle in sorted(self._versions):
            asked, gets = self._manifest(bundle).limits.get(limit.name), self._effective(bundle, limit.name) or value
            holds_for_it = bundle == self.run.bundle or (asked and limit.name not in RUN_CLOCKS)
            if holds_for_it and gets < value:
                self._set_in_manifest(bundle, f"limits.{limit.name}", value)
                self._note(f"The bundle {bundle}", f"limits.{limit.name}", kind_of(limit), asked, value)

    def _set_in_host(self, path: list[str], value: int) -> None:
        document = self.host.document()
        put(document, path, value)
        self.host = parse_host(document)

    def _set_in_manifest(self, name: str, key: str, value: float) -> None:
        self._ensure_current(name)
        files = self.bundles[name].files if name in self.bundles else self._versions[name].files
        self.bundles[name] = load_bundle(with_setting(files, key, value), name)

    def _ensure_current(self, name: str) -> None:
        if self.run.session.choice.get("version") or library.find(name).current_id != self._versions[name].id:
            message = (
                f"This takes a change of {name}'s manifest, but the run does not follow that bundle's current version. "
                "Change the files that it ran from, and run it again."
            )
            raise Refusal("application/bundle_unavailable", message, 409)

    def _note(self, where: str, name: str, kind: str, before: int | None, after: int) -> None:
        self.edits.append(Edit(where, name, spell_as(kind, before) if before else "not set", spell_as(kind, after)))
