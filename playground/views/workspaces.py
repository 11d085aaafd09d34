"""Adding, fetching and removing a workspace from the playground's own list."""

import re
from dataclasses import replace
from itertools import count

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from playground.menu import Menu
from playground.views.page import Screen
from runs.config import tenants
from runs.kernel.errors import Refusal
from runs.kernel.workspace import public_url
from runs.models import AuditEntry, Workspace


@require_POST
def change(request: HttpRequest) -> HttpResponse:
    screen = Screen.asked_for(request)
    menu, action = screen.menu, request.POST.get("do")
    if menu.is_visitor or not (menu.caller.is_admin or action == "fetch"):
        raise Refusal("auth/admin_only", "Only an administrator can add or remove a workspace.", 403)
    if action == "add":
        return _add(request, screen)
    workspace = get_object_or_404(Workspace, tenant=menu.tenant, name=menu.choice.workspace)
    if action == "remove":
        tenants.remove_workspace(workspace, menu.caller.name)
        messages.success(request, f"The workspace {workspace} is removed from the list. Its files are untouched.")
        return redirect(Screen(menu.but(workspace="")).address)
    try:
        tenants.check_workspace(workspace)
    except Refusal as refusal:
        messages.error(request, refusal.message)
    else:
        AuditEntry.note(menu.caller.name, "workspace.fetch", workspace, menu.tenant)
        messages.success(request, f"{workspace} is fetched. A conversation that has a private copy keeps it.")
    return redirect(screen.address)


def _add(request: HttpRequest, screen: Screen) -> HttpResponse:
    menu, typed = screen.menu, {name: request.POST.get(name, "") for name in ("location", "name")}
    try:
        workspace = _checked(menu, typed["location"].strip().strip("\"'"), typed["name"].strip())
        tenants.add_workspace(workspace, menu.caller.name)
    except Refusal as refusal:
        return screen.render(request, {"adding": typed | {"refusal": refusal}}, refusal.status)
    messages.success(request, f"The workspace {workspace} is added.")
    return redirect(replace(screen, menu=menu.but(workspace=workspace.name), session=None).address)


def _checked(menu: Menu, location: str, name: str) -> Workspace:
    if not location:
        raise Refusal("request/invalid", "Type a folder on the server, or a git URL.")
    workspace = Workspace(tenant_id=menu.tenant, name=name or _free_name(menu, location))
    if ":" in location and not location.startswith(("/", "~")):
        workspace.git = location
    else:
        workspace.path = location
    tenants.check_workspace(workspace)
    return workspace


def _free_name(menu: Menu, location: str) -> str:
    """After the folder or the repository."""
    last = re.split("[/:]", public_url(location).rstrip("/"))[-1].removesuffix(".git")
    stem = re.sub("[^a-z0-9]+", "-", last.lower())[:50].strip("-") or "project"
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if name not in menu.places)
