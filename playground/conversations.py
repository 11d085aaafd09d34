"""Someone's conversations, and the turns of one, a page at a time."""

import re
from dataclasses import dataclass

from django.db.models import Exists, OuterRef, Q, Subquery
from django.db.models.functions import Substr

from playground.attachments import Attachment, split_attachments
from runs.access import Caller, not_found
from runs.kernel.text import Json
from runs.models import Run, Session

CONVERSATIONS_SHOWN, TURNS_SHOWN = 25, 10
TITLE_CHARACTERS = 120


def own_session(caller: Caller, session_id: str) -> Session:
    session = caller.session(session_id)
    if not caller.owns(session.owner):
        raise not_found("conversation of yours")
    return session


def is_conversation(session: Session) -> bool:
    return bool(session.choice["playground"] and not session.choice["repl"])


def conversations_of(caller: Caller, search: str = "", before: str = "") -> Json:
    """The latest run of each, newest first, with the conversation's first message as `title`."""
    siblings = Run.objects.filter(session=OuterRef("session"))
    latest = (
        caller.runs()
        .filter(owner__in=caller.ids, session__owner__in=caller.ids, comparison=None)
        .filter(session__choice__contains='"playground":true')
        .exclude(session__choice__contains='"repl":true')
        .filter(~Exists(siblings.filter(id__gt=OuterRef("id"), owner__in=caller.ids)))
    )
    for word in search.split()[:8]:
        pattern = re.escape(word[:100])  # Unlike `icontains`, a pattern folds case beyond ASCII on SQLite too.
        latest = latest.filter(Exists(siblings.filter(Q(message__iregex=pattern) | Q(answer__iregex=pattern))))
    if before:
        latest = latest.filter(id__lt=before)
    ids = list(latest.values_list("id", flat=True)[: CONVERSATIONS_SHOWN + 1])
    title = Subquery(siblings.order_by("id").values(start=Substr("message", 1, TITLE_CHARACTERS))[:1])
    shown = Run.objects.filter(id__in=ids[:CONVERSATIONS_SHOWN]).annotate(title=title)
    return {
        "conversations": shown.only("session", "status", "outcome", "partial", "bundle", "created_at", "ended_at"),
        "more_before": ids[-2] if len(ids) > CONVERSATIONS_SHOWN else None,
        "search": search,
    }


@dataclass(frozen=True)
class Turn:
    """A message and what came of it. If its run was continued, `run` is the last part."""

    run: Run
    typed: str
    files: list[Attachment]


def turns_of(caller: Caller, session: Session, before: str = "") -> tuple[list[Turn], bool]:
    """Oldest first, and whether there are earlier ones."""
    continued = session.runs.exclude(continues=None).values("continues")
    runs = caller.runs().filter(session=session).exclude(id__in=continued).select_related("setup")
    if before:
        runs = runs.filter(id__lt=before)
    page = list(runs[: TURNS_SHOWN + 1])
    turns = [Turn(run, *split_attachments(run.message)) for run in reversed(page[:TURNS_SHOWN])]
    return turns, len(page) > TURNS_SHOWN
