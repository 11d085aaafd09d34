"""Applying, discarding and saving a draft."""

from dataclasses import replace

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from playground.draft_form import DraftForm, basis_of, editor_of
from playground.views.page import Screen
from playground.views.sending import begin
from runs.access import address_of_request
from runs.config import drafts
from runs.kernel.errors import Refusal
from runs.models.draft import Draft


@require_POST
def change(request: HttpRequest) -> HttpResponse:
    screen = replace(Screen.asked_for(request), panel="draft")
    menu, action = screen.menu, request.POST.get("do")
    if not (menu.may_draft and menu.saved):
        raise Refusal("draft/not_allowed", f"You cannot make a draft of {menu.bundle:.80}.", 403)
    if action == "save" and not menu.caller.is_admin:
        raise Refusal("auth/admin_only", "Only an administrator can save a draft as a version.", 403)
    if action == "discard":
        drafts.drafts_of(menu.caller, menu.tenant).filter(bundle=menu.bundle).delete()
        messages.success(request, "The draft is discarded.")
        return _back_to_the_saved(screen)
    form = DraftForm(menu, request.POST)
    draft = _keep(request, screen, form)
    if draft is None:
        return screen.render(request, {"editor": editor_of(menu, form)}, 422)
    if action == "save":
        return _save(request, screen, draft)
    screen = replace(screen, menu=menu.but(draft=menu.bundle))
    if action == "again" and screen.session and (latest := screen.session.runs.first()):
        try:
            return begin(screen, screen.menu.new_run(latest.message, address_of_request(request)))
        except Refusal as refusal:
            return screen.render(request, {"refusal": refusal}, refusal.status)
    return redirect(screen.address)


def _keep(request: HttpRequest, screen: Screen, form: DraftForm) -> Draft | None:
    """None if the form now says what is wrong."""
    menu = screen.menu
    assert menu.saved
    if form.is_valid() and request.POST.get("based_on") != basis_of(menu):
        news = f"{menu.bundle} or your draft of it has changed since this page was opened."
        form.add_error(None, f"Not applied yet: {news} Apply again to put what is here in its place.")
    if form.is_valid():
        try:
            return drafts.keep(menu.caller, menu.choice, menu.saved, form.edits)
        except Refusal as refusal:
            form.add_error(None, refusal.message)
    return None


def _save(request: HttpRequest, screen: Screen, draft: Draft) -> HttpResponse:
    name, digest = draft.bundle_id, draft.version.digest
    if reason := drafts.save_as_version(draft, screen.menu.caller.name):
        messages.warning(request, f"Saved as version {digest[:8]}, but not made current: {reason}")
        return redirect(f"{reverse('bundle', args=[name])}?version={digest}")
    messages.success(request, f"Saved as version {digest[:8]}, which is now the current version of {name}.")
    return _back_to_the_saved(screen)


def _back_to_the_saved(screen: Screen) -> HttpResponse:
    return redirect(Screen(screen.menu.but(draft=""), screen.session).address)
