"""What a draft would break, which the operator must see before it is saved."""

from collections import defaultdict

from console.admin.ceilings.effects import bundle_effects
from runs.config.edit import HostEdit
from runs.config.hazards import first_few, new_hazards

MOST_BUNDLES = 8


def warnings_about(edit: HostEdit) -> list[str]:
    return [*new_hazards(edit.in_force, edit.host), *_refused_bundles(edit)]


def _refused_bundles(edit: HostEdit) -> list[str]:
    by_bundle: dict[str, list[str]] = defaultdict(list)
    reasons: dict[str, str] = {}
    for (name, reason), tenants in bundle_effects(edit.in_force, edit.host).refused.items():
        by_bundle[name] += tenants
        reasons.setdefault(name, reason.rstrip("."))
    sentences = [
        f"The bundle {name} will be refused{f' for {first_few(tenants)}' if tenants else ''}: {reasons[name]}."
        for name, tenants in by_bundle.items()
    ]
    if len(sentences) > MOST_BUNDLES:
        return [*sentences[:MOST_BUNDLES], f"So will {len(sentences) - MOST_BUNDLES} more."]
    return sentences
