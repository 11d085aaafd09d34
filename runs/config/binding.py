"""The setting that ended a run, or one of its agents, or that made an answer partial."""

import json
from dataclasses import dataclass

from runs.kernel.limits.catalog import CATALOG, Limit
from runs.kernel.terms.terms import INVENTED_ROLE
from runs.kernel.text import Json
from runs.models import BundleVersion, Event, Run

STEPS, TOKEN_BUDGET, WALL = "runtime.max_steps", "budget.tokens", "budget.wall_seconds"
MODEL_TIMEOUT = "llm_request_timeout_ms"
AGENT_BUDGETS = {"max_steps": STEPS, "tokens": TOKEN_BUDGET, "wall_seconds": WALL}


@dataclass(frozen=True)
class Binding:
    bundle: str  # Whose manifest holds `key`.
    key: str | None = None  # By its path in the manifest.
    limit: Limit | None = None
    budget: str | None = None  # The name of a tenant's, or of the playground's.
    model: str | None = None
    was_lowered: bool = False  # The request for this one run set the limit, and no stored setting did.

    @property
    def name(self) -> str:
        """Of the limit or the manifest's key."""
        return self.limit.name if self.limit and self.key != WALL else self.key or ""

    @property
    def is_invented(self) -> bool:
        """Such an agent has no manifest: its budgets are settings of the server."""
        return self.bundle == INVENTED_ROLE


def binding_of(run: Run) -> Binding:
    """Of a run that has ended without a whole answer."""
    return _of_wrap_up(run, run.partial) if run.partial else binding_in(run.error or {}, run)


def binding_in(error: Json, run: Run) -> Binding:
    key, name = error.get("key"), error.get("limit")
    limit = CATALOG.get(name or (key or "").removeprefix("limits."))
    if name and error.get("value") == run.setup.recipe.get("caps", {}).get(name, 0):
        return Binding(run.bundle, limit=limit, was_lowered=True)
    return Binding(error.get("bundle") or run.bundle, key, limit, None if limit else name, error.get("model"))


def _of_wrap_up(run: Run, setting: str) -> Binding:
    if setting not in AGENT_BUDGETS and setting not in CATALOG:
        return Binding(run.bundle, budget=setting)
    if setting in run.setup.recipe.get("caps", {}):
        return Binding(run.bundle, limit=CATALOG[setting], was_lowered=True)
    bundle = _whose_ran_out(run, setting)
    if setting in AGENT_BUDGETS:
        return Binding(bundle, AGENT_BUDGETS[setting])
    return Binding(bundle, f"limits.{setting}", CATALOG[setting])


def _whose_ran_out(run: Run, setting: str) -> str:
    """The agent's that wrapped up, unless it was the whole run's setting that was about to bind."""
    spawned: dict[str, tuple[float, Json]] = {}
    events = Event.objects.of_run(run).filter(kind__in=["run_started", "agent_spawned", "guardrail"])
    started = 0.0
    for kind, agent, ts, text in events.values_list("kind", "agent_id", "ts", "payload"):
        payload = json.loads(text)
        if kind == "run_started":
            started = ts
        elif kind == "agent_spawned":
            spawned[agent] = ts - started, payload
        elif payload.get("ran_out") == setting and agent in spawned:
            delay, about = spawned[agent]
            return str(about["bundle"]) if _is_its_own(run, setting, about, delay) else run.bundle
    return run.bundle


def _is_its_own(run: Run, setting: str, spawned: Json, delay: float) -> bool:
    if setting == "wall_seconds":
        seconds = spawned["budget"]["wall_seconds"]
        return bool(seconds and (delay + seconds) * 1000 < run.setup.limits["run_duration_ms"])
    if setting in AGENT_BUDGETS:
        return True
    pinned = run.setup.recipe["installs"].get(spawned["bundle"])
    if pinned is None:
        return False
    manifest = BundleVersion.objects.get(id=pinned.get("limits_from") or pinned["version"]).load().manifest
    return setting in manifest.limits and manifest.limits[setting] < run.setup.limits[setting]
