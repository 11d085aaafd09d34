"""The installed tool servers: checking one, and removing one."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from console.views.base import administrators_only
from console.views.host_forms.check import still_holds
from console.views.host_forms.removal import removal
from console.views.tool_servers.check import verdict_on
from console.views.tool_servers.command import command_line
from runs.config.edit import credentials_of, recipient_of
from runs.config.hazards import is_missing, source_in_words
from runs.config.stray_keys import hide_keys
from runs.config.tool_servers import ToolServerEdit
from runs.kernel.documents.workspace_mark import names_workspace
from runs.kernel.text import Json
from runs.kernel.tool_servers import missing_program
from runs.models import Tenant


@administrators_only
def server_list(request: HttpRequest) -> HttpResponse:
    edit, tenants = ToolServerEdit(), set(Tenant.objects.values_list("id", flat=True))
    servers = [_facts(edit, alias, tenants) for alias in edit.host.tool_servers]
    return render(request, "tool_servers/list.html", {"servers": servers})


@administrators_only
def check(request: HttpRequest, alias: str) -> HttpResponse:
    edit = ToolServerEdit()
    if "since" in request.GET:
        return still_holds(request, edit, alias)
    edit.find(alias)
    if request.method != "POST":
        return redirect("tool-servers")
    context = {"verdict": verdict_on(edit, alias), "recheck": f"{request.path}?since={edit.revision.number}"}
    return render(request, "tool_servers/verdict.html", context)


@administrators_only
def remove(request: HttpRequest, alias: str) -> HttpResponse:
    edit = ToolServerEdit()
    edit.find(alias)
    edit.remove(alias)
    return removal(request, edit, alias, "tool server", "tool-servers", [])


def _facts(edit: ToolServerEdit, alias: str, tenants: set[str]) -> Json:
    server = edit.find(alias)
    is_program = server.transport.type == "stdio"
    credentials = [edit.host.credentials[name] for name in credentials_of(server).values()]
    return {
        "alias": alias,
        "is_program": is_program,
        "place": hide_keys(command_line(edit.entry(alias)["transport"]) if is_program else recipient_of(server)),
        "problem": hide_keys(missing_program(server) or ""),
        "sees_workspace": names_workspace(server),
        "key_sources": [(source_in_words(credential), is_missing(credential)) for credential in credentials],
        "tools": [(name, server.tools[remote].effect) for name, remote in server.remote_names.items()],
        "tenants": [(name, name in tenants) for name in server.tenants],
    }
