"""The file browser. It sees what the tools would see, in the conversation's private copy once there is one."""

from asgiref.sync import async_to_sync
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from playground.views.page import Screen
from runs.access import not_found
from runs.config import policy
from runs.config.prepare import place_of
from runs.kernel.workspace import browse, has_copy, preview, review_changes


@require_safe
def files(request: HttpRequest) -> HttpResponse:
    """A folder's entries, or with `file` a file's text."""
    screen = Screen.asked_for(request)
    menu, home = screen.menu, settings.PLNT.home
    if (place := place_of(menu.choice)) is None:
        raise not_found("workspace")
    session_id = _session_on_the_workspace(screen)
    source, mask = place.source(session_id, menu.tenant or ""), policy.keyring_of(menu.host).mask
    if name := request.GET.get("file"):
        return render(request, "playground/file.html", {"name": name, "text": preview(source, name, mask)})
    context = {"screen": screen, "entries": browse(source, request.GET.get("path", "."))}
    if "path" not in request.GET and session_id and has_copy(home, session_id):
        context["review"] = async_to_sync(review_changes)(home, session_id, source.tenant, mask)
    return render(request, "playground/files.html", context)


def _session_on_the_workspace(screen: Screen) -> str:
    session, choice = screen.session, screen.menu.choice
    if session and (session.tenant_id, session.choice["workspace"]) == (choice.tenant, choice.workspace):
        return session.id
    return ""
