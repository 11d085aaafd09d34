"""Someone's conversations, and the turns of one, a page at a time."""

import re
from dataclasses import dataclass
from typing import Any

from django.db.models import Count, Max, Min, Q
from django.db.models.functions import Substr
from django.db.models.lookups import GreaterThan

from playground.attachments import Attachment, split_attachments
from runs.access import Caller, not_found
from runs.kernel.text import Json
from runs.models import Run, Session

CONVERSATIONS_SHOWN, TURNS_SHOWN = 25, 10
TITLE_CHARACTERS, MOST_WORDS = 120, 8


def own_session(caller: Caller, session_id: str) -> Session:
    session = caller.session(session_id)
    if not caller.owns(session.owner):
        raise not_found("conversation of yours")
    return session


def conversations_of(caller: Caller, search: str = "", before: str = "") -> Json:
    """Newest first: the latest run of each, with the conversation's first message."""
    spans = _spans(caller, search.split()[:MOST_WORDS])
    if before:
        spans = spans.filter(last__lt=before)
    page = list(spans.values_list("first", "last")[: CONVERSATIONS_SHOWN + 1])
    shown = page[:CONVERSATIONS_SHOWN]
    runs = (
        Run.objects.annotate(title=Substr("message", 1, TITLE_CHARACTERS))
        .only("session", "status", "outcome", "partial", "bundle", "created_at", "ended_at")
        .in_bulk([*span for span in shown])
    )
    return {
        "conversations": [(runs[first].title, runs[last]) for first, last in shown if {first, last} <= runs.keys()],
        "more_before": shown[-1][1] if len(page) > len(shown) else None,
        "search": search,
    }


def _spans(caller: Caller, words: list[str]) -> Any:
    """The first and last run of each. One pass over the caller's runs: with a subquery, SQLite makes one for each."""
    spans: Any = (
        caller.runs()
        .filter(owner__in=caller.ids, session__owner__in=caller.ids, comparison=None)
        .filter(session__is_conversation=True)
        .values("session")
        .annotate(first=Min("id"), last=Max("id"))
    )
    for word in words:
        pattern = _in_any_case(word[:100])
        mentions = Count("id", filter=Q(message__iregex=pattern) | Q(answer__iregex=pattern))
        spans = spans.filter(GreaterThan(mentions, 0))
    return spans.order_by("-last")


def _in_any_case(word: str) -> str:
    """A pattern. Neither database folds case beyond ASCII in every locale."""
    return "".join(re.escape(char) if char.isascii() else f"({char}|{char.lower()}|{char.upper()})" for char in word)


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
