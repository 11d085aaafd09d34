"""What a run's page says about it as a whole."""

from django.conf import settings
from django.template.loader import render_to_string

from runs.config.binding import binding_of
from runs.config.raising import can_be_raised, setting_name
from runs.kernel.text import Json
from runs.kernel.workspace import has_copy
from runs.models import Run
from runs.timeline.approvals import cards_of, decided_of
from runs.timeline.cures import cures_of
from runs.timeline.fold import Outline
from runs.timeline.job import cost_of_job, offer_for
from runs.timeline.usage import clock_of, meters_of
from runs.timeline.verdict import verdict_of

PARTS = ("status", "actions", "meters", "verdict", "approvals", "lanes", "outcome")


def render_parts(run: Run, outline: Outline, *, is_admin: bool) -> dict[str, str]:
    """Each part is one element with an id, by which a live page replaces it."""
    context = {
        "run": run,
        "outline": outline,
        "clock": clock_of(run, outline),
        "meters": meters_of(run, outline),
        "job_cost": cost_of_job(run) if run.continues else None,
        "cards": cards_of(run),
        "decided": decided_of(run),
        "has_patch": has_copy(settings.PLNT.home, run.session_id),
    }
    if not run.is_live:
        context |= _ending(run, is_admin=is_admin)
    return {part: render_to_string(f"run/{part}.html", context) for part in PARTS}


def _ending(run: Run, *, is_admin: bool) -> Json:
    binding = binding_of(run)
    context: Json = {"verdict": verdict_of(run, binding), "cures": cures_of(run) if is_admin else []}
    if run.is_whole or run.session.choice.get("repl") or hasattr(run, "outside"):
        return context
    if next_part := run.session.runs.filter(continues=run.id).values_list("id", flat=True).first():
        return context | {"next_part": next_part}
    offer = offer_for(run, binding)
    if is_admin and not offer.refusal and can_be_raised(run, binding):
        context["raisable"] = setting_name(binding)
    return context | {"offer": offer}
