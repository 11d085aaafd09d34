"""The page on which a model or tool server is added or edited. Each of its buttons posts the whole form.

Save first asks over htmx, which keeps a pasted key in the browser if there is something to mend. The page's script
then sends the form in the ordinary way, so that it is carried out once, like every other.
"""

import json
from typing import Any, ClassVar

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render

from console.views.host_forms.form import HostForm
from console.views.host_forms.stale import changes_between, rebased
from console.views.host_forms.warnings import warnings_about
from runs.access import caller_of
from runs.config import policy
from runs.config.edit import HostEdit
from runs.kernel.text import Json, clean, digest


class FormPage[Edit: HostEdit, Form: HostForm]:
    noun: ClassVar[str]
    templates: ClassVar[str]  # The folder of its edit.html and form.html.
    form_class: type[Form]

    def __init__(self, request: HttpRequest, edit: Edit, alias: str | None) -> None:
        self.request, self.edit, self.alias = request, edit, alias
        self.is_htmx = "hx-request" in request.headers

    def respond(self) -> HttpResponseBase:
        opening = self.values_in(self.edit)  # Also refuses an alias that is not installed.
        if self.request.method != "POST":
            return self.draw(self.form(opening))
        sent = self.request.POST
        posted = {name: clean(value) for name, value in sent.dict().items()} | {"tenants": sent.getlist("tenants")}
        return self.act(sent.get("action", ""), self.form_class.without_keys(posted))

    def values_in(self, edit: Edit) -> Json:
        """What the form opens with."""
        raise NotImplementedError

    def act(self, action: str, values: Json) -> HttpResponseBase:
        raise NotImplementedError

    def next_url(self, alias: str) -> str:
        raise NotImplementedError

    def context(self, form: Form) -> Json:
        return {}

    def after_saving(self, alias: str) -> None:
        """The place for further messages."""

    def form(self, values: Json, *, bound: bool = False) -> Form:
        return self.form_class(self.edit, self.alias, values, bound=bound)

    def save(self, values: Json) -> HttpResponse:
        form = self.form(values, bound=True)
        is_valid, since = form.is_valid(), form.cleaned_data.get("based_on")
        if self.alias and since is not None and self.edit.has_changed(self.alias, since):
            return self._draw_stale(self.alias, values, since)
        if not is_valid:
            return self.draw(form)
        warnings = [*warnings_about(self.edit), *form.warnings]
        if warnings and values.get("accepted") != digest(warnings):
            return self.draw(form, warnings=warnings, accepted=digest(warnings))
        if self.is_htmx:
            return HttpResponse(status=204, headers={"HX-Trigger": json.dumps({"commit": digest(warnings)})})
        alias = form.target_alias
        try:
            self.edit.save(
                caller_of(self.request).name, f"{'Changed' if self.alias else 'Added'} the {self.noun} {alias}"
            )
        except policy.StaleEdit:
            return HttpResponse(status=307, headers={"Location": self.request.path})  # Beaten by a moment: try again.
        if warnings:
            messages.warning(self.request, f"Saved {alias}, as you asked. {' '.join(warnings)}")
        else:
            messages.success(self.request, f"Saved {alias}, for runs that start from now on.")
        self.after_saving(alias)
        return redirect(self.next_url(alias))

    def draw(self, form: Form, **more: Any) -> HttpResponse:
        if faulty := next((field for field in form.visible_fields() if field.errors), None):
            faulty.field.widget.attrs["autofocus"] = True
        elif more.get("adds_row"):
            form.rows[-1]["name"].field.widget.attrs["autofocus"] = True
        context = {"form": form, "alias": self.alias, "noun": self.noun} | self.context(form) | more
        if not self.is_htmx:
            return render(self.request, f"{self.templates}/edit.html", context)
        response = render(self.request, f"{self.templates}/form.html", context)
        response["HX-Retarget"], response["HX-Reswap"] = "#host-form", "innerHTML"
        return response

    def _draw_stale(self, alias: str, values: Json, since: int) -> HttpResponse:
        before, self.edit = type(self.edit)(since), type(self.edit)()
        opened = self.form(self.values_in(before) if alias in before.host.install else {})
        saved, typed = self.values_in(self.edit), self.form(values)
        return self.draw(
            self.form(rebased(opened, typed, saved)),
            changes=changes_between(opened, self.form(saved), typed),
            last_change={"actor": self.edit.revision.saved_by, "at": self.edit.revision.saved_at},
        )
