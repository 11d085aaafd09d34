"""What a run's page says about it as a whole."""

from django.conf import settings
from django.template.loader import render_to_string

from runs.kernel.workspace import has_copy
from runs.models import Run
from runs.timeline.fold import Outline
from runs.timeline.usage import meters_of
from runs.timeline.verdict import deciding_bundle, verdict_of

PARTS = ("status", "actions", "meters", "verdict", "lanes", "outcome")


def render_parts(run: Run, outline: Outline, *, is_admin: bool) -> dict[str, str]:
    """Each part is one element with an id, by which a live page replaces it."""
    context = {
        "run": run,
        "outline": outline,
        "is_admin": is_admin,
        "meters": meters_of(run, outline),
        "verdict": None if run.is_live else verdict_of(run),
        "has_patch": has_copy(settings.PLNT.home, run.session_id),
        "deciding_bundle": deciding_bundle(run),
    }
    return {part: render_to_string(f"run/{part}.html", context) for part in PARTS}
