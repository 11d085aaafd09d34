"""The playground's one screen, and the parts of it that htmx loads."""

from dataclasses import dataclass, replace
from urllib.parse import urlencode

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_safe

from playground.attachments import MOST_FILES
from playground.conversations import conversations_of, own_session, turns_of
from playground.draft_form import editor_of
from playground.follow_ups import going_on
from playground.menu import Menu
from playground.outlook import outlook_of
from playground.picks import Picks
from runs.access import caller_of
from runs.kernel.documents.host import DRILL_PREFIX
from runs.kernel.errors import Refusal
from runs.kernel.providers.drills import DRILLS
from runs.kernel.text import Json
from runs.kernel.workspace.clones import commit_of
from runs.models import Session
from runs.web.views import live_context

MOST_VISITOR_CHARACTERS, MOST_ATTACHED_CHARACTERS = 8000, 1_000_000


@dataclass(frozen=True)
class Screen:
    """The picks, the open conversation if there is one, and the panel that stands beside it."""

    menu: Menu
    session: Session | None = None
    panel: str = ""

    @classmethod
    def asked_for(cls, request: HttpRequest, *, repl: bool = False) -> Screen:
        """By the address of one of the screen's parts or forms."""
        menu = Menu(caller_of(request), Picks.parse(request.GET), repl)
        menu.ensure_open()
        session_id = request.GET.get("session")
        return cls(menu, own_session(menu.caller, session_id) if session_id else None)

    @property
    def path(self) -> str:
        return reverse("conversation", args=[self.session.id]) if self.session else reverse("playground")

    @property
    def address(self) -> str:
        return f"{self.path}?{self.menu.query}" + (f"&panel={self.panel}" if self.panel else "")

    @property
    def query(self) -> str:
        """What `asked_for` reads."""
        return self.menu.query + (f"&session={self.session.id}" if self.session else "")

    @property
    def goes_on(self) -> bool:
        return bool(self.session and going_on(self.menu, self.session))

    @property
    def fresh_query(self) -> str:
        """For a new conversation, which has the rights of whoever is signed in now."""
        return "" if self.menu.picks.visitor and not self.menu.caller.is_visitor else self.menu.query

    @property
    def compare_query(self) -> str:
        choice, draft = self.menu.choice, self.menu.draft
        variants = [choice.bundle, f"{choice.bundle}@{draft.version.digest}"] if draft else [choice.bundle]
        picks = {"tenant": choice.tenant, "variant": variants, "workspace": choice.workspace, "model": choice.model}
        return urlencode({name: value for name, value in picks.items() if value}, doseq=True)

    def render(self, request: HttpRequest, more: Json | None = None, status: int = 200) -> HttpResponse:
        if Menu(self.menu.caller, Picks()).is_closed:
            return render(request, "playground/closed.html", status=403)
        context = self.setup() | conversations_of(self.menu.caller) | self._turns()
        context["drills"] = DRILLS
        context["most_attached"] = MOST_VISITOR_CHARACTERS if self.menu.is_visitor else MOST_ATTACHED_CHARACTERS
        context["most_files"] = MOST_FILES
        if self.panel == "draft" and self.menu.may_draft:
            context["editor"] = editor_of(self.menu)
        return render(request, "playground/page.html", context | (more or {}), status=status)

    def setup(self) -> Json:
        menu = self.menu
        context: Json = {"screen": self, "menu": menu, "session": self.session}
        context["may_write"] = not (settings.PLNT.read_only or menu.is_visitor)
        place = context["place"] = None if menu.is_closed else menu.places.get(menu.choice.workspace or "")
        if place and place.git:
            context["commit"] = commit_of(place.location, settings.PLNT.home)
        try:
            return context | {"outlook": outlook_of(menu.prepared().terms)}
        except Refusal as refusal:
            return context | {"obstacle": refusal}

    def _turns(self) -> Json:
        turns, has_earlier = turns_of(self.menu.caller, self.session) if self.session else ([], False)
        if not turns:
            return {}
        *earlier, latest = turns
        return live_context(self.menu.caller, latest.run) | {
            "turns": earlier,
            "latest": latest,
            "has_earlier": has_earlier,
            "next_drill": _drill_after(latest.run.model),
        }


def _drill_after(model: str) -> tuple[str, object] | None:
    names = [name for name in DRILLS if name != "behave"]
    current = model.removeprefix(DRILL_PREFIX)
    following = names[names.index(current) + 1 :] if current in names and current != model else []
    return (following[0], DRILLS[following[0]]) if following else None


@require_safe
def setup(request: HttpRequest) -> HttpResponse:
    screen = Screen.asked_for(request)
    menu = screen.menu
    if request.GET.get("tenant_shown", "") != (menu.tenant or ""):  # Another tenant has other things on offer.
        screen = replace(screen, menu=menu.but(draft="", **dict.fromkeys(menu.gone, "")))
    return render(request, "playground/setup_changed.html", screen.setup())


@require_safe
def conversations(request: HttpRequest) -> HttpResponse:
    caller = caller_of(request)
    Menu(caller, Picks()).ensure_open()
    found = conversations_of(caller, request.GET.get("find", ""), request.GET.get("before", ""))
    return render(request, "playground/conversations.html", found | {"open_id": request.GET.get("open")})


@require_safe
def earlier_turns(request: HttpRequest, session_id: str, run_id: str) -> HttpResponse:
    caller = caller_of(request)
    session = own_session(caller, session_id)
    turns, has_earlier = turns_of(caller, session, before=run_id)
    return render(request, "playground/turns.html", {"session": session, "turns": turns, "has_earlier": has_earlier})
