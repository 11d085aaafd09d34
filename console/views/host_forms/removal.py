"""The page that asks before a model or tool server is removed."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from console.views.host_forms.warnings import warnings_about
from runs.access import caller_of
from runs.config.edit import HostEdit


def removal(request: HttpRequest, edit: HostEdit, alias: str, noun: str, back: str, notes: list[str]) -> HttpResponse:
    """`edit` is the draft without it, and `back` the name of the list's page."""
    is_sent = request.method == "POST"
    if is_sent and request.POST.get("based_on") == str(edit.revision.number):
        edit.save(caller_of(request).name, f"Removed the {noun} {alias}")
        messages.success(request, f"Removed {alias}. Live runs keep it until they end.")
        return redirect(back)
    context = {
        "alias": alias,
        "noun": noun,
        "back": back,
        "warnings": [*notes, *warnings_about(edit)],
        "revision": edit.revision,
        "is_stale": is_sent,
    }
    return render(request, "host_forms/remove.html", context, status=409 if is_sent else 200)
