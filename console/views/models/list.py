"""The installed models: checking one, and removing one."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path

from console.views.base import administrators_only
from console.views.models.check import probe_response
from console.views.models.edit import edit_model
from console.views.models.facts import facts_of
from runs.access import caller_of
from runs.config import policy
from runs.config.models import ModelEdit, bundles_naming
from runs.kernel.documents.host import default_alias


@administrators_only
def model_list(request: HttpRequest) -> HttpResponse:
    host = ModelEdit().host
    context = {"models": facts_of(host).values(), "default": default_alias(host.models)}
    return render(request, "models/list.html", context)


@administrators_only
def check(request: HttpRequest, alias: str) -> Any:
    """A GET gives the sign of progress, which itself posts for the result."""
    edit = ModelEdit()
    edit.find(alias)
    if request.method == "POST":
        return probe_response(edit.with_secrets(), alias)
    return render(request, "models/probing.html") if "hx-request" in request.headers else redirect("models")


@administrators_only
def remove(request: HttpRequest, alias: str) -> HttpResponse:
    edit, newer = ModelEdit(), None
    edit.find(alias)
    facts = facts_of(edit.host)[alias]
    edit.remove(alias)
    if request.method == "POST":
        if request.POST.get("based_on") == str(edit.revision.number):
            edit.save(caller_of(request).name, f"Removed the model {alias}")
            messages.success(request, f"Removed {alias}. Live runs keep it until they end.")
            return redirect("models")
        newer = policy.revision()
    context = {
        "facts": facts,
        "bundles": bundles_naming(alias),
        "next_default": default_alias(edit.host.models),
        "based_on": edit.revision.number,
        "newer": newer,
    }
    return render(request, "models/remove.html", context, status=409 if newer else 200)


urlpatterns = [
    path("", model_list, name="models"),
    path("+new/", edit_model, name="model-new"),
    path("<str:alias>/", edit_model, name="model-edit"),
    path("<str:alias>/check/", check, name="model-check"),
    path("<str:alias>/remove/", remove, name="model-remove"),
]
