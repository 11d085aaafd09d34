"""What a change of the host policy would do to the stored bundles, and would have done to recent runs."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from console.admin.ceilings.rows import stored_bundles
from console.views.bundles.fitness import Values, limits_or_refusal
from runs.kernel.documents.host import Host
from runs.kernel.documents.keyring import Keyring
from runs.kernel.errors import Refusal
from runs.kernel.limits.catalog import CATALOG
from runs.kernel.limits.units import spell
from runs.kernel.record.ledger import COST
from runs.kernel.terms.terms import Audience, Installed, Terms
from runs.models import BundleVersion, Install, Run, Setup

MOST_RUNS = 1000
MOST_LISTED = 20

# What could have become of a run, the gravest first: the heading, and its tone.
FATES = {
    "refused": ("would have been refused before starting", "bad"),
    "ends_run": ("would have been stopped", "bad"),
    "fails_call": ("would have had a call fail", "warn"),
    "caps": ("would have been held to a lower cap, and gone on", "warn"),
    "trims": ("would have kept a shorter trace, and gone on", "warn"),
    "freed": ("would have had more room", "good"),
}
# The sandbox enforces these, but reports no peak short of a breach.
UNMEASURED = ("workflow_heap_words", "evaluation_heap_words", "workflow_loop_iterations", "evaluation_loop_iterations")
# A peak does not say whether a tool call or a model call reached it.
FATAL_FOR_MODEL_CALLS = ("capability_argument_bytes", "capability_result_bytes", "provider_heap_words")


@dataclass
class BundleEffects:
    looked_at: int
    # (Bundle, reason) → the tenants that have it installed.
    refused: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    admitted: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    # (Limit, before, after) → bundles.
    moved: dict[tuple[str, str, str], list[str]] = field(default_factory=dict)

    @property
    def newly_refused(self) -> int:
        return len({name for name, _ in self.refused})

    def add(self, name: str, tenant: str | None, before: Values | Refusal, after: Values | Refusal) -> None:
        tenants = [tenant] if tenant else []
        if isinstance(after, Refusal):
            if not isinstance(before, Refusal):
                self.refused.setdefault((name, after.message), []).extend(tenants)
        elif isinstance(before, Refusal):
            self.admitted.setdefault((name, before.message), []).extend(tenants)
        elif tenant is None:
            for limit in (CATALOG[key] for key in after if after[key] != before[key]):
                move = limit.name, spell(limit, before[limit.name]), spell(limit, after[limit.name])
                self.moved.setdefault(move, []).append(name)


def bundle_effects(old: Host, new: Host) -> BundleEffects:
    bundles = {bundle.name: bundle for bundle in stored_bundles()}
    effects = BundleEffects(len(bundles))
    installs = Install.objects.filter(bundle__in=bundles).values_list("bundle", "tenant")
    for name, tenant in [*((name, None) for name in bundles), *installs]:
        effects.add(name, tenant, *(limits_or_refusal(bundles[name], host, tenant) for host in (old, new)))
    return effects


class Hit(NamedTuple):
    run: Run
    limit: str
    words: str


class Fate(NamedTuple):
    heading: str
    tone: str
    total: int
    listed: list[Hit]


class RunEffects(NamedTuple):
    looked_at: int
    fates: list[Fate]
    blind_spots: list[str]


def run_effects(old: Host, new: Host) -> RunEffects:
    columns = ("bundle", "model", "tenant", "setup", "private", "cause", "created_at", "charged_microusd", "peaks")
    runs = list(Run.objects.exclude(ended_at=None).only(*columns)[:MOST_RUNS])
    replay, hits = _Replay(runs, old, new), defaultdict(list)
    for run in runs:
        if found := list(replay.fates_of(run)):
            fate, limit, words = min(found, key=lambda each: list(FATES).index(each[0]))
            hits[fate].append(Hit(run, limit, words))
    fates = [Fate(*FATES[fate], len(hits[fate]), hits[fate][:MOST_LISTED]) for fate in FATES if hits[fate]]
    return RunEffects(len(runs), fates, list(_blind_spots(runs, old, new)))


def _blind_spots(runs: list[Run], old: Host, new: Host) -> Iterator[str]:
    changed = [name for name in new.limits if new.limits[name] != old.limits.get(name)]
    for name in set(changed).intersection(UNMEASURED):
        yield f"Runs keep no peak for {name}, so more of them may have reached it."
    if COST in changed and (unpriced := sum(run.charged_microusd is None for run in runs)):
        yield f"{unpriced:,} of them had no price, so {COST} could not be tried on those."


class _Replay:
    """Resolves each run's own bundle version, model and tenant again, as its admission would under either policy."""

    def __init__(self, runs: list[Run], old: Host, new: Host) -> None:
        self._setups = Setup.objects.in_bulk({run.setup_id for run in runs})
        self._hosts = old, new
        # Many runs share a setup, and many setups a version.
        self._bundle = cache(lambda version: BundleVersion.objects.get(id=version).load())
        self._values = cache(self._resolve)

    def fates_of(self, run: Run) -> Iterator[tuple[str, str, str]]:
        """Only what this change brings about, and not what the policy in force would do as well."""
        before, after = self._values(run.setup_id, bool(run.model))
        if isinstance(after, Refusal):
            if not isinstance(before, Refusal):
                yield "refused", "", after.message
            return
        had = self._setups[run.setup_id].limits
        for name, value in after.items():
            if value != had.get(name) and (isinstance(before, Refusal) or value != before[name]):
                yield from _fate_under(run, name, had.get(name), value)

    def _resolve(self, setup_id: str, needs_model: bool) -> list[Values | Refusal]:
        setup, resolved = self._setups[setup_id], list[Values | Refusal]()
        recipe = setup.recipe
        for host in self._hosts:
            try:
                root = Installed(self._bundle(setup.version_id), recipe["root"]["settings"])
                choices = {"chosen_model": recipe["model"], "read_only": False, "needs_model": needs_model}
                terms = Terms(host, Keyring({}), root, Audience(**recipe["audience"]), has_base=True, **choices)
                resolved.append(terms.limits)
            except Refusal as refusal:
                resolved.append(refusal)
        return resolved


def _fate_under(run: Run, name: str, had: int | None, value: int | None) -> Iterator[tuple[str, str, str]]:
    limit, peak = CATALOG[name], (run.peaks or {}).get(name, 0)
    if value is not None and peak > value:
        if had is None or value < had:
            # A private trace is never shortened: a full one ends the run.
            fate = "ends_run" if run.private and name.startswith("normal_event_") else limit.effect
            caveat = "; if that was a model call, the run would have stopped" if name in FATAL_FOR_MODEL_CALLS else ""
            yield fate, name, f"reached {spell(limit, peak)}, and would get {spell(limit, value)}{caveat}"
    elif run.cause == name and had and (value is None or value > had):
        yield "freed", name, f"was {spell(limit, had)}, and would be {spell(limit, value)}"
