"""The page on which a tool server is added or edited."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from console.views.base import administrators_only
from console.views.host_forms.page import FormPage
from console.views.tool_servers import tools
from console.views.tool_servers.check import verdict_on
from console.views.tool_servers.form import ToolServerForm, after_a_check, first_values
from runs.config.tool_servers import ToolServerEdit
from runs.kernel.text import Json


@administrators_only
def edit_tool_server(request: HttpRequest, alias: str | None = None) -> Any:
    return _ToolServerPage(request, ToolServerEdit(), alias).respond()


class _ToolServerPage(FormPage[ToolServerEdit, ToolServerForm]):
    noun = "tool server"
    templates = "tool_servers"
    form_class = ToolServerForm

    def values_in(self, edit: ToolServerEdit) -> Json:
        return first_values(edit, self.alias)

    def act(self, action: str, values: Json) -> HttpResponse:
        match action:
            case "check":
                return self._check(values)
            case "save":
                return self.save(values)
            case "all":
                return self.draw(self.form(tools.all_chosen(values)))
        return self.draw(self.form(values), adds_row=action == "row")

    def next_url(self, alias: str) -> str:
        return reverse("tool-servers")

    def after_saving(self, alias: str) -> None:
        if not self.edit.find(alias).tenants:
            messages.warning(self.request, f"No tenant may use {alias} until you grant it to one.")

    def _check(self, values: Json) -> HttpResponse:
        form = self.form(values, bound=True)
        if not form.is_valid():
            return self.draw(form)
        verdict = verdict_on(self.edit, form.target_alias)
        if verdict.found.start_ms is not None:
            values = after_a_check(values, verdict.found.offers)
        self.edit = ToolServerEdit()
        return self.draw(self.form(values), verdict=verdict, most_tools=tools.MOST_TOOLS)
