"""A check's result stands only for the settings that were checked."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from runs.config.edit import HostEdit


def still_holds(request: HttpRequest, edit: HostEdit, alias: str) -> HttpResponse:
    """A result in a list asks this now and then, with the revision that it was made on."""
    since = request.GET["since"]
    if since.isdecimal() and len(since) < 10 and not edit.has_changed(alias, int(since)):
        return HttpResponse(status=204)
    return render(request, "host_forms/outdated.html")
