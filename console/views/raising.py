"""Raise the setting that stopped a run, and continue it. Only what the preview showed is saved."""

from asgiref.sync import async_to_sync
from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from console.admin.ceilings import effects
from console.views.base import administrators_only
from console.views.fields import AmountField
from runs import service
from runs.access import Caller, caller_of
from runs.config.binding import MODEL_TIMEOUT, binding_of
from runs.config.continuing import continuing_recipe, why_not
from runs.config.hazards import new_hazards
from runs.config.raising import Raise, can_be_raised, setting_name
from runs.kernel.errors import Refusal
from runs.kernel.limits.units import spell_as
from runs.kernel.text import Json, digest
from runs.models import Install, Run


class RaiseForm(forms.Form):
    def __init__(self, draft: Raise, typed: str | None) -> None:
        super().__init__({"value": spell_as(draft.kind, draft.suggestion) if typed is None else typed})
        self._draft = draft
        self.today = spell_as(draft.kind, draft.today)
        self.fields["value"] = AmountField("dollars" if draft.kind == "money" else draft.kind, label="New value")

    def clean_value(self) -> int:
        value: int = self.cleaned_data["value"]
        if value <= self._draft.today:
            raise forms.ValidationError(f"Type more than today's {self.today}.")
        try:
            self._draft.to(value)
        except Refusal as refusal:
            raise forms.ValidationError(refusal.message) from None
        return value


@administrators_only
def raise_and_continue(request: HttpRequest, run_id: str) -> HttpResponse:
    caller = caller_of(request)
    draft = _draft_for(caller.run(run_id))
    form = RaiseForm(draft, request.POST.get("value"))
    context: Json = {"run": draft.run, "setting": setting_name(draft.binding), "form": form}
    if not form.is_valid():
        return render(request, "console/raise.html", context)
    seen = digest([draft.edits, draft.revision.number, [bundle.digest for bundle in draft.bundles.values()]])
    is_saving = request.POST.get("step") == "save"
    if is_saving and request.POST.get("seen") == seen:
        return _save_and_continue(request, caller, draft)
    return render(request, "console/raise.html", context | _preview(draft) | {"seen": seen, "not_saved": is_saving})


def _draft_for(run: Run) -> Raise:
    if reason := why_not(run):
        raise Refusal("run/not_continuable", reason, 409)
    if not can_be_raised(run, binding := binding_of(run)):
        raise Refusal("run/nothing_to_raise", "No setting that can be raised here stopped this run.", 409)
    return Raise(run, binding)


def _preview(draft: Raise) -> Json:
    installs = Install.objects.filter(bundle__in=draft.bundles).order_by("tenant")
    context: Json = {"draft": draft, "tenants": list(dict.fromkeys(installs.values_list("tenant", flat=True)))}
    hazards = list(_models_left_behind(draft))
    if draft.host is not draft.in_force:
        hazards += new_hazards(draft.in_force, draft.host)
        context |= {
            "bundles": effects.bundle_effects(draft.in_force, draft.host),
            "runs": effects.run_effects(draft.in_force, draft.host),
            "live_runs": Run.objects.live().count(),
        }
    return context | {"hazards": hazards}


def _models_left_behind(draft: Raise) -> list[str]:
    return [
        f"Runs of {name} on the model {alias} would be refused, until that model's Deadline is raised too."
        for name, bundle in draft.bundles.items()
        for alias, model in draft.host.models.items()
        if bundle.manifest.limits.get(MODEL_TIMEOUT, 0) > model.ceilings.request_timeout_ms
    ]


def _save_and_continue(request: HttpRequest, caller: Caller, draft: Raise) -> HttpResponse:
    new = service.continuing(caller, draft.run)
    with transaction.atomic():
        draft.save(caller.name)
        continuing_recipe(draft.run, new.choice).terms()  # If the run would be refused, nothing is saved.
    raised = f"Raised {setting_name(draft.binding)} to {draft.edits[0].after}"
    try:
        started = async_to_sync(service.start_run)(new)
    except Refusal as refusal:
        messages.warning(request, f"{raised}, but the run was not continued. {refusal.message}")
        return redirect(draft.run)
    messages.success(request, f"{raised}, and continued the run.")
    return redirect("run", started.run_id)
