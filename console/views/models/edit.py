"""The page on which a model is connected, added or edited. Each of its buttons posts the whole form."""

from dataclasses import dataclass
from secrets import token_hex
from typing import Any
from urllib.parse import urlencode

from asgiref.sync import async_to_sync
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django_htmx.http import HttpResponseClientRedirect

from console.views.base import administrators_only
from console.views.models.check import probe_response
from console.views.models.facts import is_set
from console.views.models.form import PRICES, ModelForm, first_values, for_provider, repriced
from console.views.models.names import SUGGESTED, listed_names
from runs.access import caller_of
from runs.config import policy
from runs.config.models import ModelEdit
from runs.kernel.documents.presets import PRESETS
from runs.kernel.text import Json, clean

MOST_BUTTONS = 12


@administrators_only
def connect(request: HttpRequest) -> Any:
    return _Page(request, ModelEdit(), None, is_first_run=True).respond()


@administrators_only
def edit_model(request: HttpRequest, alias: str | None = None) -> Any:
    return _Page(request, ModelEdit(), alias, is_first_run=False).respond()


@dataclass
class _Page:
    request: HttpRequest
    edit: ModelEdit
    alias: str | None
    is_first_run: bool

    def respond(self) -> HttpResponseBase:
        if self.request.method != "POST":
            return self._draw(self._form(first_values(self.edit, self.alias)))
        sent = self.request.POST
        posted = {name: clean(value) for name, value in sent.dict().items()} | {"tenants": sent.getlist("tenants")}
        values = repriced(posted)
        match posted.get("action"):
            case "provider":
                return self._draw(self._form(for_provider(values)))
            case "prices" if values == posted:
                return HttpResponse(status=204)
            case "prices":
                return render(self.request, "models/prices.html", {"form": self._form(values)})
            case "names":
                return self._offer_names(values)
            case "check" | "probe" | "save" as action:
                return self._act(action, self._form(values, bound=True))
        return self._draw(self._form(values))

    def _form(self, values: Json, *, bound: bool = False) -> ModelForm:
        return ModelForm(self.edit, self.alias, values, bound=bound)

    def _act(self, action: str, form: ModelForm) -> HttpResponseBase:
        if not form.is_valid():
            return self._draw(form)
        if action == "check":
            return self._draw(form, is_checking=True)
        if action == "probe":
            label = "Save and open the playground" if self.is_first_run else None
            return probe_response(self.edit.with_secrets(), form.target_alias, label)
        try:
            self._save(form)
        except policy.StaleEdit:
            return self._draw(form, newer=policy.revision())
        playground = f"{reverse('playground')}?{urlencode({'model': form.target_alias})}"
        url = playground if self.is_first_run else reverse("models")
        return HttpResponseClientRedirect(url) if "hx-request" in self.request.headers else redirect(url)

    def _save(self, form: ModelForm) -> None:
        alias = form.target_alias
        if self.alias:
            self.edit.refuse_if_changed(alias, form.cleaned_data["based_on"])
        self.edit.save(caller_of(self.request).name, f"{'Changed' if self.alias else 'Added'} the model {alias}")
        if not self.is_first_run:
            cheap = f" Its prices are below the list price, {form.list_price_in_words}." * form.is_below_list_price
            messages.success(self.request, f"Saved {alias}, for runs that start from now on.{cheap}")

    def _offer_names(self, values: Json) -> HttpResponse:
        """Only the address and key matter here, so the settings that could be refused get stand-ins."""
        stand_ins = dict.fromkeys(PRICES, "0") | {"name": "any", "alias": token_hex(8), "tokens": "on"}
        trial = ModelForm(ModelEdit(), self.alias, values | stand_ins, bound=True)
        if not trial.is_valid():
            faults = [f"{trial[name].label}: {trial.errors[name][0]}" for name in trial.fields if name in trial.errors]
            return self._draw(self._form(values), listing_problem=" ".join(faults))
        names, problem = async_to_sync(listed_names)(trial.edit.with_secrets(), trial.target_alias)
        return self._draw(self._form(values), listed=names, listing_problem=problem)

    def _draw(self, form: ModelForm, **more: Any) -> HttpResponse:
        if faulty := next((field for field in form.visible_fields() if field.errors), None):
            faulty.field.widget.attrs["autofocus"] = True
        names = more.get("listed") or SUGGESTED.get(form["provider"].value(), [])
        context = more | {
            "form": form,
            "alias": self.alias,
            "is_first_run": self.is_first_run,
            "providers": [(name, preset, is_set(preset.key_variable)) for name, preset in PRESETS.items()],
            "names": names,
            "name_buttons": names if len(names) <= MOST_BUTTONS else [],
        }
        if "hx-request" not in self.request.headers:
            return render(self.request, "models/edit.html", context)
        response = render(self.request, "models/form.html", context)
        response["HX-Retarget"], response["HX-Reswap"] = "#model-form", "innerHTML"
        return response
