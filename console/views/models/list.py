"""The installed models: checking one, and removing one."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path

from console.views.base import administrators_only
from console.views.host_forms.check import still_holds
from console.views.host_forms.removal import removal
from console.views.models.check import probe_response
from console.views.models.edit import edit_model
from console.views.models.facts import facts_of
from runs.config.cost_ceiling import ceiling_in_words, ceiling_of, uncountable
from runs.config.hazards import no_default, unpriced_under_a_budget
from runs.config.models import ModelEdit, bundles_naming
from runs.kernel.documents.host import default_alias


@administrators_only
def model_list(request: HttpRequest) -> HttpResponse:
    host = ModelEdit().host
    context = {
        "models": facts_of(host).values(),
        "hazards": [*no_default(host), *unpriced_under_a_budget(host)],
        "has_ceiling": bool(ceiling_of(host)),
        "about_the_ceiling": ceiling_in_words(host),
        "uncountable": uncountable(host),
    }
    return render(request, "models/list.html", context)


@administrators_only
def check(request: HttpRequest, alias: str) -> Any:
    """A GET gives the sign of progress, which itself posts for the result."""
    edit = ModelEdit()
    if "since" in request.GET:
        return still_holds(request, edit, alias)
    edit.find(alias)
    if request.method == "POST":
        return probe_response(edit.with_secrets(), alias, {"recheck": f"{request.path}?since={edit.revision.number}"})
    return render(request, "models/probing.html") if "hx-request" in request.headers else redirect("models")


@administrators_only
def remove(request: HttpRequest, alias: str) -> HttpResponse:
    edit = ModelEdit()
    edit.find(alias)
    edit.remove(alias)
    notes = []
    if not edit.host.models:
        notes.append("It is the only model, so only drills will run.")
        if bundles := bundles_naming(alias):
            notes.append(f"These bundles name it: {', '.join(bundles)}.")
    elif default_alias(edit.in_force.models) == alias and (successor := default_alias(edit.host.models)):
        notes.append(f"It is the default. {successor} will take its place.")
    return removal(request, edit, alias, "model", "models", notes)


urlpatterns = [
    path("", model_list, name="models"),
    path("+new/", edit_model, name="model-new"),
    path("<str:alias>/", edit_model, name="model-edit"),
    path("<str:alias>/check/", check, name="model-check"),
    path("<str:alias>/remove/", remove, name="model-remove"),
]
