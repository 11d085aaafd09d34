"""The playground's one screen, and the parts of it that htmx loads."""

from dataclasses import replace
from functools import partial

from asgiref.sync import async_to_sync
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from playground.menu import Menu
from playground.outlook import outlook_of
from playground.quotas import take_quota
from runs import service
from runs.access import Caller, address_of_request, caller_of, named_caller_of, not_found
from runs.config.prepare import SessionOptions, place_of
from runs.journal.admission import NewRun
from runs.kernel.documents.host import DRILL_PREFIX
from runs.kernel.errors import Refusal
from runs.kernel.providers.drills import DRILLS
from runs.kernel.text import Json
from runs.kernel.workspace import browse, preview
from runs.models import Session
from runs.web.views import live_context

MOST_VISITOR_CHARACTERS = 8000
MOST_TURNS_SHOWN = 20
REPL_EXAMPLES = ("print(list_files())", 'len(read_file("README.md").splitlines())', 'print(search("def "))')
DRILL_MESSAGE = "Review this project."


@require_http_methods(["GET", "HEAD", "POST"])
def playground(request: HttpRequest, session_id: str | None = None) -> HttpResponse:
    caller = named_caller_of(request) if request.method == "POST" else caller_of(request)
    session = _own_session(caller, session_id) if session_id else None
    if session and (session.choice["repl"] or not session.choice["playground"]):
        return redirect(get_object_or_404(session.runs.all()[:1]))
    if request.method != "POST":
        menu = Menu.showing(caller, SessionOptions(**session.choice)) if session else Menu(caller, request.GET.dict())
        return _page(request, menu, session)
    menu, text = Menu(caller, request.POST.dict()), request.POST.get("text", "").replace("\r\n", "\n")
    # Other picks than the session's start a new conversation.
    continued = (
        session if session and SessionOptions(**session.choice) == menu.choice and "drill" not in request.POST else None
    )
    new = menu.new_run(text if text.strip() or not menu.is_drill else DRILL_MESSAGE, address_of_request(request))
    return _send(
        request, menu, replace(new, session_id=continued.id, in_new_session=False) if continued else new, session
    )


@require_POST
def run_again(request: HttpRequest, run_id: str) -> HttpResponse:
    """The same message and picks, in a new conversation."""
    caller = caller_of(request)
    run = caller.run(run_id)
    choice = SessionOptions(**run.session.choice)
    if choice.version and caller.is_admin:  # From the command line, on files and a folder that no menu offers.
        return redirect("run", async_to_sync(service.start_run)(NewRun(caller, choice, run.message)).run_id)
    menu = Menu.showing(caller, choice)
    return _send(request, menu, replace(menu.new_run(run.message, address_of_request(request)), input=run.input), None)


@require_POST
def continue_run(request: HttpRequest, run_id: str) -> HttpResponse:
    caller = caller_of(request)
    run = caller.run(run_id)
    new = service.continuing(caller, run)
    if new.choice.visitor:
        new.caller = replace(caller, id=run.session.owner)
        if not caller.is_admin:
            Menu(new.caller, {}).ensure_open()
            new.quota = partial(take_quota, new.caller, address_of_request(request), is_free=run.is_drill)
    started = async_to_sync(service.start_run)(new)
    if new.choice.playground and caller.owns(run.session.owner) and request.POST.get("then") != "run":
        return redirect("conversation", started.session_id)
    return redirect("run", started.run_id)


@require_safe
def setup(request: HttpRequest) -> HttpResponse:
    menu = _open_menu(caller_of(request), request)
    return render(request, "playground/setup_changed.html", _setup_context(menu, lenient=True))


@require_safe
def files(request: HttpRequest) -> HttpResponse:
    """A folder's entries, or with `file` a file's text. It sees what the tools would see."""
    menu = _open_menu(caller_of(request), request)
    place = place_of(menu.choice)
    if place is None:
        raise not_found("workspace")
    if name := request.GET.get("file"):
        return render(request, "playground/file.html", {"name": name, "text": preview(place.source(""), name)})
    return render(
        request,
        "playground/files.html",
        {"menu": menu, "entries": browse(place.source(""), request.GET.get("path", "."))},
    )


@require_safe
def repl(request: HttpRequest) -> HttpResponse:
    menu = _open_menu(caller_of(request), request, repl=True)
    named_caller_of(request)  # Its socket cannot set a cookie.
    return render(request, "playground/repl.html", {"menu": menu, "examples": REPL_EXAMPLES})


def _open_menu(caller: Caller, request: HttpRequest, *, repl: bool = False) -> Menu:
    menu = Menu(caller, request.GET.dict(), repl)
    menu.ensure_open()
    return menu


def _own_session(caller: Caller, session_id: str) -> Session:
    session = caller.session(session_id)
    if not caller.owns(session.owner):
        raise not_found("conversation of yours")
    return session


def _send(request: HttpRequest, menu: Menu, new: NewRun, shown: Session | None) -> HttpResponse:
    try:
        menu.ensure_open()
        if menu.is_visitor and len(new.text) > MOST_VISITOR_CHARACTERS:
            message = f"A visitor's message can have at most {MOST_VISITOR_CHARACTERS:,} characters."
            raise Refusal("request/too_large", message, 413)
        started = async_to_sync(service.start_run)(new)
    except Refusal as refusal:
        return _page(request, menu, shown, {"refusal": refusal, "text": new.text}, refusal.status)
    return redirect("conversation", started.session_id)


def _page(
    request: HttpRequest, menu: Menu, session: Session | None, more: Json | None = None, status: int = 200
) -> HttpResponse:
    if menu.is_closed:
        return render(request, "playground/closed.html", status=403)
    caller = menu.caller
    context = _setup_context(menu) | {"session": session, "drills": DRILLS}
    context["recent"] = (
        caller.runs().filter(owner=caller.id).only("session", "message", "status", "outcome", "bundle", "model")[:6]
    )
    runs = caller.runs().filter(session=session).select_related("setup")[:MOST_TURNS_SHOWN] if session else []
    if runs:
        latest, *earlier = runs
        context |= live_context(caller, latest) | {"earlier": earlier[::-1], "next_drill": _drill_after(latest.model)}
    return render(request, "playground/page.html", context | (more or {}), status=status)


def _setup_context(menu: Menu, *, lenient: bool = False) -> Json:
    if lenient:  # The tenant may just have changed, and with it what is on offer.
        offered = {"bundle": menu.bundles, "workspace": [*menu.places, "-"], "model": [*menu.models, *menu.drills, "-"]}
        menu = Menu(
            menu.caller, {key: value for key, value in menu.picked.items() if value in offered.get(key, [value])}
        )
    context: Json = {"menu": menu, "may_write": not settings.PLNT.read_only}
    try:
        return context | {"outlook": outlook_of(menu.prepared().terms)}
    except Refusal as refusal:
        return context | {"obstacle": refusal}


def _drill_after(model: str) -> tuple[str, object] | None:
    names = [name for name in DRILLS if name != "behave"]
    current = model.removeprefix(DRILL_PREFIX)
    following = names[names.index(current) + 1 :] if current in names and current != model else []
    return (following[0], DRILLS[following[0]]) if following else None


urlpatterns = [
    path("", playground, name="playground"),
    path("<id:session_id>/", playground, name="conversation"),
    path("again/<id:run_id>/", run_again, name="run-again"),
    path("continue/<id:run_id>/", continue_run, name="playground-continue"),
    path("setup/", setup, name="playground-setup"),
    path("repl/", repl, name="playground-repl"),
    path("files/", files, name="playground-files"),
]
