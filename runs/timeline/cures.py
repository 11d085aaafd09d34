"""From an ending to the setting that cures it, for an administrator."""

from collections.abc import Iterator
from typing import NamedTuple

from django.urls import reverse

from runs.budgets import CAP
from runs.config import policy
from runs.config.binding import MODEL_TIMEOUT, STEPS, TOKEN_BUDGET, WALL, Binding, binding_in, binding_of
from runs.kernel.terms.resolve import RUN_CLOCKS
from runs.models import Bundle, Run

_OF_INVENTED_ROLES = {STEPS: "PLNT_AGENT_MAX_STEPS", TOKEN_BUDGET: "PLNT_AGENT_TOKENS", WALL: "PLNT_AGENT_WALL_SECONDS"}
_OF_A_MODEL = ("model/", "guardrail/required_tool", "host/credential", "host/model", "application/model")
_OF_A_BUNDLE = ("workflow/", "application/", "run/diverged", "run/plan_unavailable")


class Cure(NamedTuple):
    words: str
    url: str = ""  # Empty for a setting that no page has.


def cures_of(run: Run) -> list[Cure]:
    """Of its ending, and of each planned agent that gave no answer."""
    endings = [] if run.is_whole else [(binding_of(run), (run.error or {}).get("code", ""))]
    if run.failed_agents:
        stops = (
            data["stop"] for data in run.entries.filter(kind="ended").values_list("data", flat=True) if "stop" in data
        )
        endings += [(binding_in(stop, run), stop["code"]) for stop in stops]
    return list(dict.fromkeys([*_cures(run, binding, code) for binding, code in endings]))


def _cures(run: Run, binding: Binding, code: str) -> Iterator[Cure]:
    limit = binding.limit.name if binding.limit else ""
    if binding.was_lowered:
        yield Cure(f"The request that started this run lowered {limit}. Continue is not held to that.")
        return
    if _is_the_manifest_s(binding) or (code.startswith(_OF_A_BUNDLE) and not code.startswith(_OF_A_MODEL)):
        yield _in_bundle(run, binding)
    if limit and not (limit in RUN_CLOCKS and binding.key == WALL):
        yield Cure("Change the ceiling", f"{reverse('admin:ceilings')}#{limit}")
    if binding.budget == CAP:
        yield Cure("Compare again with a higher cap", f"/compare/{run.comparison}/")
    elif binding.budget and run.tenant_id:
        yield Cure("Change the budget", reverse("tenant", args=[run.tenant_id]))
    elif binding.budget:
        yield Cure("Change the quota", reverse("admin:runs_controls_changelist"))
    if (limit == MODEL_TIMEOUT or code.startswith(_OF_A_MODEL)) and not run.is_drill:
        yield _in_model(binding.model or run.model, "Change the deadline of" if limit else "Check the model")
    if code.startswith(("provider/", "host/credential")) or limit.startswith("selection_"):
        yield from _in_tool_servers(code)
    if code.startswith("workspace/") and run.tenant_id:
        yield Cure("Check the workspace", reverse("tenant", args=[run.tenant_id]))


def _is_the_manifest_s(binding: Binding) -> bool:
    """An optional limit that the manifest does not name is at its ceiling already."""
    if binding.limit and binding.limit.scope == "optional":
        stored = Bundle.objects.filter(name=binding.bundle).select_related("current").first()
        return stored is None or binding.limit.name in stored.current.load().manifest.limits
    return binding.key is not None


def _in_bundle(run: Run, binding: Binding) -> Cure:
    change = f"Change {binding.key or 'the bundle'}"
    if binding.is_invented:
        variable = _OF_INVENTED_ROLES.get(binding.key or "")
        return Cure(f"Raise {variable} in Planter's environment." if variable else "Install a bundle for this role.")
    if binding.bundle == run.bundle and run.session.choice.get("version"):
        return Cure(f"{change} in the files that it ran from.")
    if not Bundle.objects.filter(name=binding.bundle).exists():
        return Cure(f"The bundle {binding.bundle} has been deleted.")
    whose = "" if binding.bundle == run.bundle else f" of {binding.bundle}"
    return Cure(change + whose, reverse("bundle-edit", args=[binding.bundle]))


def _in_model(alias: str, verb: str) -> Cure:
    if alias in policy.revision().document["install"]:
        return Cure(f"{verb} {alias}", reverse("model-edit", args=[alias]))
    return Cure("Check the models", reverse("models"))


def _in_tool_servers(code: str) -> Iterator[Cure]:
    """A missing key may be a model's or a server's."""
    installed = policy.revision().document["install"].values()
    if not code.startswith("host/") or any(provider["source"] == "mcp" for provider in installed):
        yield Cure("Check the tool servers", reverse("tool-servers"))
