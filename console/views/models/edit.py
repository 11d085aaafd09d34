"""The page on which a model is connected, added or edited."""

from secrets import token_hex
from typing import Any
from urllib.parse import urlencode

from asgiref.sync import async_to_sync
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.urls import reverse

from console.views.base import administrators_only
from console.views.host_forms.page import FormPage
from console.views.models.check import probe_response
from console.views.models.form import ModelForm
from console.views.models.names import listed_names
from console.views.models.prices import repriced
from console.views.models.values import first_values, for_provider
from runs.config.cost_ceiling import ceiling_in_words, ceiling_of, uncountable
from runs.config.hazards import is_set
from runs.config.models import PRICES, ModelEdit
from runs.config.stray_keys import hide_keys
from runs.kernel.documents.host import Host
from runs.kernel.documents.presets import PRESETS
from runs.kernel.providers.advice import suggested_names, warnings_about
from runs.kernel.text import Json

MOST_BUTTONS = 12


@administrators_only
def connect(request: HttpRequest) -> Any:
    return _FirstModelPage(request, ModelEdit(), None).respond()


@administrators_only
def edit_model(request: HttpRequest, alias: str | None = None) -> Any:
    return _ModelPage(request, ModelEdit(), alias).respond()


class _ModelPage(FormPage[ModelEdit, ModelForm]):
    noun = "model"
    templates = "models"
    form_class = ModelForm
    save_label: str | None = None  # Of the button that a check's result offers.

    def values_in(self, edit: ModelEdit) -> Json:
        return first_values(edit, self.alias)

    def act(self, action: str, values: Json) -> HttpResponseBase:
        if action == "provider":
            return self.draw(self.form(for_provider(values)))
        if "pick" in values:
            values = values | {"name": hide_keys(values["pick"])}
        sent, values = values, repriced(values)
        match action:
            case "prices" if values == sent:
                return HttpResponse(status=204)
            case "prices":
                return render(self.request, "models/prices.html", {"form": self.form(values)})
            case "names":
                return self._offer_names(values)
            case "check" | "probe":
                return self._check(action, self.form(values, bound=True))
            case "save":
                return self.save(values)
        return self.draw(self.form(values), adds_row=action == "row")

    def next_url(self, alias: str) -> str:
        return reverse("models")

    def context(self, form: ModelForm) -> Json:
        provider = form["provider"].value()
        return _names(suggested_names(provider) if provider in PRESETS else []) | {
            "is_first_run": bool(self.save_label),
            "providers": [(name, preset, is_set(preset.key_variable)) for name, preset in PRESETS.items()],
        }

    def _check(self, action: str, form: ModelForm) -> HttpResponseBase:
        if not form.is_valid():
            return self.draw(form)
        if action == "check":
            return self.draw(form, is_checking=True)
        return probe_response(self.edit.with_secrets(), form.target_alias, {"save_label": self.save_label})

    def _offer_names(self, values: Json) -> HttpResponse:
        """Only the address and key matter here, so the settings that could be refused get stand-ins."""
        stand_ins = dict.fromkeys(PRICES, "0") | dict.fromkeys(("cost_ceiling", "ceiling_shown"), "")
        stand_ins |= {"name": "any", "alias": token_hex(8), "tokens": "on"}
        trial = ModelForm(ModelEdit(), self.alias, values | stand_ins, bound=True)
        if not trial.is_valid():
            faults = [f"{trial[name].label}: {trial.errors[name][0]}" for name in trial.fields if name in trial.errors]
            return self.draw(self.form(values), listing_problem=" ".join([*faults, *trial.non_field_errors()]))
        names, problem = async_to_sync(listed_names)(trial.edit.with_secrets(), trial.target_alias)
        listed = _names(names) | {"is_listed": True} if names else {}
        return self.draw(self.form(values), listing_problem=problem, **listed)


class _FirstModelPage(_ModelPage):
    save_label = "Save and open the playground"

    def next_url(self, alias: str) -> str:
        return f"{reverse('playground')}?{urlencode({'model': alias})}"

    def after_saving(self, alias: str) -> None:
        """What the Models page would have shown, in one message."""
        host, advice = self.edit.host, warnings_about(self.edit.find(alias))
        sentences = [f"{each.detail} {each.hint}" for each in advice]
        if words := ceiling_in_words(host):
            sentences.append(f"{words} {_way_to_a_ceiling(host)}")
        if sentences:
            is_well = ceiling_of(host) and not advice
            messages.add_message(self.request, messages.SUCCESS if is_well else messages.WARNING, " ".join(sentences))


def _way_to_a_ceiling(host: Host) -> str:
    if ceiling_of(host):
        return "You can change it on the Ceilings page."
    if uncountable(host):
        return "To get one, edit that model on the Models page. A free one's prices are 0."
    return "You can set one on the Ceilings page."


def _names(names: list[str]) -> Json:
    return {"names": names, "name_buttons": names if len(names) <= MOST_BUTTONS else []}
