"""The ways in which a page starts a run: Send, Run again and Continue."""

from dataclasses import replace
from functools import partial

from asgiref.sync import async_to_sync
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_http_methods, require_POST

from playground import follow_ups
from playground.attachments import with_attachments
from playground.conversations import own_session
from playground.menu import Menu
from playground.picks import Picks
from playground.quotas import take_quota
from playground.views.page import MOST_VISITOR_CHARACTERS, Screen
from runs import service
from runs.access import Caller, address_of_request, caller_of, named_caller_of
from runs.config.prepare import SessionOptions
from runs.journal.admission import NewRun
from runs.kernel.errors import Refusal
from runs.models import Run, Session

DRILL_MESSAGE = "Review this project."


def start_run(new: NewRun) -> service.Started:
    return async_to_sync(service.start_run)(new)


@require_http_methods(["GET", "HEAD", "POST"])
def playground(request: HttpRequest, session_id: str | None = None) -> HttpResponse:
    is_sent = request.method == "POST"
    caller = named_caller_of(request) if is_sent else caller_of(request)
    data = request.POST if is_sent else request.GET
    menu, session = Menu(caller, Picks.parse(data)), None
    if session_id:
        session = own_session(caller, session_id)
        if not session.is_conversation:
            return redirect(get_object_or_404(session.runs.all()[:1]))
        if "bundle" not in data:
            menu = _as_it_stands(caller, session).but(drill=menu.picks.drill)
    screen = Screen(menu, session, "draft" if data.get("panel") == "draft" else "")
    if not is_sent:
        return screen.render(request)
    try:
        return _send(request, screen)
    except Refusal as refusal:
        typed = {"text": request.POST.get("text", ""), "attached": request.POST.get("attached", "")}
        return screen.render(request, typed | {"refusal": refusal}, refusal.status)


def _as_it_stands(caller: Caller, session: Session) -> Menu:
    menu, latest = Menu.showing(caller, session.choice), session.runs.first()
    return follow_ups.naming_the_lost_model(menu, latest) if latest else menu


def _send(request: HttpRequest, screen: Screen) -> HttpResponse:
    menu, session = screen.menu, screen.session
    text = with_attachments(request.POST.get("text", "").replace("\r\n", "\n"), request.POST.get("attached", ""))
    if not (text.strip() or menu.is_drill):
        raise Refusal("request/invalid", "The message is empty. Type something to send.")
    new = menu.new_run(text if text.strip() else DRILL_MESSAGE, address_of_request(request))
    if shown := request.POST.get("default_shown"):
        follow_ups.ensure_same_default(menu, shown)
    if session and (choice := follow_ups.going_on(menu, session)):
        _ensure_same_files(menu, session.runs.first(), "Start a new conversation to work on those.")
        new = replace(new, choice=choice, session_id=session.id, in_new_session=False)
        new.private = new.private or session.runs.filter(private=True).exists()
    return begin(screen, new)


def _ensure_same_files(menu: Menu, run: Run | None, advice: str) -> None:
    if run and follow_ups.has_other_files(menu, run):
        message = f"The workspace {menu.choice.workspace} now stands for other files than it did. {advice}"
        raise Refusal("playground/choose", message, 409)


def begin(screen: Screen, new: NewRun) -> HttpResponse:
    """Start the run, and go to its conversation. Raises `Refusal`."""
    menu = screen.menu
    menu.ensure_open()
    menu.ensure_on_offer()
    if menu.is_visitor and len(new.text) > MOST_VISITOR_CHARACTERS:
        most = f"A visitor's message can have at most {MOST_VISITOR_CHARACTERS:,} characters, with its files"
        raise Refusal("request/too_large", f"{most}. This one has {len(new.text):,}.", 413)
    session_id = start_run(new).session_id
    if not new.in_new_session:
        Session.objects.filter(id=session_id).update(choice=new.choice)
    response = redirect("conversation", session_id)
    if screen.panel:
        response["Location"] += f"?panel={screen.panel}"
    return response


@require_POST
def run_again(request: HttpRequest, run_id: str) -> HttpResponse:
    """The same message and picks, in a new conversation."""
    caller = caller_of(request)
    run = caller.run(run_id)
    choice = SessionOptions(**run.session.choice)
    _ensure_may_repeat(caller, choice)
    if choice.version and not choice.playground and caller.is_admin:  # On files or a folder that no menu offers.
        return redirect("run", start_run(NewRun(caller, choice, run.message, run.input, private=run.private)).run_id)
    menu = Menu.showing(caller, run.session.choice)
    if not caller.owns(run.session.owner):  # A visitor's run, repeated by an administrator, is no visitor's.
        menu = Menu(caller, replace(menu.picks, visitor=False))
    screen = Screen(follow_ups.naming_the_lost_model(menu, run))
    try:
        if choice.version and not (choice.playground and caller.owns(run.session.owner)):
            _ensure_saved_version(menu)
        _ensure_same_files(menu, run, "Send the message yourself to work on those.")
        new = screen.menu.new_run(run.message, address_of_request(request))
        picked = {name: getattr(new.choice, name) for name in ("visitor", "playground", "repl", "version", "approve")}
        return begin(screen, replace(new, choice=replace(choice, **picked), input=run.input))
    except Refusal as refusal:
        return _refused(request, screen, run, refusal)


def _ensure_may_repeat(caller: Caller, choice: SessionOptions) -> None:
    """Someone who is an administrator no more still sees the runs that they made as one."""
    took_an_administrator = choice.folder or not (choice.tenant or choice.visitor)
    if took_an_administrator and not caller.is_admin:
        raise Refusal("auth/admin_only", "That run had an administrator's rights, so only one can take it up.", 403)


def _ensure_saved_version(menu: Menu) -> None:
    if menu.wants_draft:
        message = f"That run used a version of {menu.bundle} that is not yours to run. Send the message yourself."
        raise Refusal("playground/choose", message, 409)


def _refused(request: HttpRequest, screen: Screen, run: Run, refusal: Refusal) -> HttpResponse:
    """In the caller's own conversation, where a follow-up may be half typed. Else with the message, ready to send."""
    if _is_own_conversation(screen.menu.caller, run.session):
        return replace(screen, session=run.session).render(request, {"refusal": refusal}, refusal.status)
    screen = Screen(screen.menu.but(draft=""))
    return screen.render(request, {"refusal": refusal, "text": run.message}, refusal.status)


def _is_own_conversation(caller: Caller, session: Session) -> bool:
    return session.is_conversation and caller.owns(session.owner)


@require_POST
def continue_run(request: HttpRequest, run_id: str) -> HttpResponse:
    caller = caller_of(request)
    run = caller.run(run_id)
    to_conversation = _is_own_conversation(caller, run.session) and request.POST.get("then") != "run"
    try:
        started = start_run(_continuing(caller, run, address_of_request(request)))
    except Refusal as refusal:
        if not to_conversation:
            raise
        return _refused(request, Screen(_as_it_stands(caller, run.session)), run, refusal)
    return redirect("conversation", started.session_id) if to_conversation else redirect("run", started.run_id)


def _continuing(caller: Caller, run: Run, address: str) -> NewRun:
    new = service.continuing(caller, run)
    _ensure_may_repeat(caller, new.choice)
    if new.choice.visitor:  # It stays the visitor's, and within the visitors' budgets, whoever continues it.
        new.caller = Caller(caller.visitor_id if caller.owns(run.owner) else run.owner, caller.name)
        if not caller.is_admin:
            Menu(new.caller, Picks()).ensure_open()
            new.quota = partial(take_quota, new.caller, address, is_free=run.is_drill)
    elif new.choice.playground and new.choice.version and not caller.is_admin:
        Menu.showing(caller, run.session.choice).ensure_on_offer()
    return new
