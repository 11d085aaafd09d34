"""What has happened, read-only. These tables are huge, so each list is ordered and searched by an index."""

from datetime import UTC, datetime
from typing import Any

from asgiref.sync import async_to_sync
from django.contrib import admin
from django.db.models import QuerySet
from django.db.models.functions import Left
from django.http import HttpRequest
from django.urls import reverse

from console.admin.base import ReadOnlyPage, block, link, shown
from runs import service
from runs.access import caller_of
from runs.kernel.limits.units import dollars
from runs.models import AuditEntry, Event, Receipt, Run, Runner, Session
from runs.models.run import RunQuerySet
from runs.templatetags.planter import run_pill, when
from runs.timeline.formats import plural
from runs.timeline.wording import OUTCOMES

EXCERPT_CHARACTERS = 90


def _run_link(run_id: str) -> str:
    return link(f"/runs/{run_id}/", run_id[-8:])


def _rows_of(model: str, owner_id: str) -> str:
    return link(f"{reverse(f'admin:runs_{model}_changelist')}?q={owner_id}", f"Its {model}s")


class SearchedById(ReadOnlyPage):
    search_fields = ("pk",)  # Shows the box. `matching` does the search.
    search_help_text = "The whole id of a run or a session"

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> tuple[Any, bool]:
        if not (wanted := search_term.strip()):
            return queryset, False
        return self.matching(queryset, wanted, Run.objects.filter(id=wanted).first()), False

    def matching(self, rows: Any, wanted: str, run: Run | None) -> Any:
        """The rows of `run`, or with none, of the session whose id is `wanted`."""
        raise NotImplementedError


class StateFilter(admin.SimpleListFilter):
    title = parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("live", "live"), *((outcome, label) for outcome, (label, _) in OUTCOMES.items())]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        if self.value() == "live":
            return queryset.live()
        return queryset.filter(ended_at__isnull=False, outcome=self.value()) if self.value() else queryset


@admin.register(Run)
class RunPage(SearchedById):
    actions = ("kill",)
    list_display = ("__str__", "state", "cause", "tenant_name", "owner_name", "charged", "started", "timeline")
    list_filter = (StateFilter, "tenant")
    fields = (
        *("id", "state", "cause", "timeline", "events", "receipts", "session", "tenant", "owner_name", "bundle"),
        *("model", "private", "created_at", "ended_at", "tokens", "charged", "message", "answer"),
        *("shown_result", "shown_error", "shown_usage", "shown_peaks"),
    )
    tenant_name = shown("tenant_id", "tenant", str)
    charged = shown("charged_microusd", "charged", dollars)
    started = shown("created_at", "started", when)
    timeline = shown("id", "run view", lambda run_id: link(f"/runs/{run_id}/", "Open"))
    events = shown("id", "events", lambda run_id: _rows_of("event", run_id))
    receipts = shown("id", "receipts", lambda run_id: _rows_of("receipt", run_id))
    shown_result = shown("result", "result", block)
    shown_error = shown("error", "error", block)
    shown_usage = shown("usage", "usage", block)
    shown_peaks = shown("peaks", "peak use", block)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Run]:
        return Run.objects.defer("message", "error", "usage", "peaks", "failed_agents", "input", "answer", "result")

    def matching(self, rows: Any, wanted: str, run: Run | None) -> Any:
        return rows.filter(id=wanted) if run else rows.filter(session=wanted)

    def state(self, obj: Run) -> str:
        return run_pill(obj)

    @admin.action(description="Kill the selected runs")
    def kill(self, request: HttpRequest, queryset: RunQuerySet) -> None:
        caller = caller_of(request)
        killed = sum(async_to_sync(service.kill_run)(caller, run) for run in queryset.live())
        self.message_user(request, f"Killed {plural(killed, 'run')}." if killed else "None of those was still live.")


@admin.register(Session)
class SessionPage(SearchedById):
    list_display = ("id", shown("tenant_id", "tenant", str), "owner", shown("created_at", "created", when), "its_runs")
    fields = ("id", "tenant", "owner", "created_at", "its_runs", "its_events", "chosen")
    its_runs = shown("id", "runs", lambda session_id: _rows_of("run", session_id))
    its_events = shown("id", "events", lambda session_id: _rows_of("event", session_id))
    chosen = shown("choice", "choice", block)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Session]:
        return Session.objects.defer("choice")

    def matching(self, rows: Any, wanted: str, run: Run | None) -> Any:
        return rows.filter(id=run.session_id if run else wanted)


@admin.register(Event)
class EventPage(SearchedById):
    list_display = ("__str__", "of_run", "agent_id", "time", shown("excerpt", "payload", str))
    fields = ("kind", "seq", "of_run", "session", "agent_id", "time", "shown_payload")
    of_run = shown("run_id", "run", _run_link)
    time = shown("ts", "time", lambda ts: f"{datetime.fromtimestamp(ts, UTC):%Y-%m-%d %H:%M:%S} UTC")
    shown_payload = shown("payload", "payload", block)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Event]:
        return Event.objects.defer("payload").annotate(excerpt=Left("payload", EXCERPT_CHARACTERS))

    def matching(self, rows: Any, wanted: str, run: Run | None) -> Any:
        return rows.of_run(run) if run else rows.filter(session=wanted).order_by("seq")


@admin.register(Receipt)
class ReceiptPage(SearchedById):
    list_display = ("__str__", "of_run", "model", "basis", "reserved_tokens", "charged_tokens", "reserved", "charged")
    fields = (*list_display[1:], "agent_id", "prompt_tokens", "completion_tokens")
    of_run = shown("run_id", "run", _run_link)
    reserved = shown("reserved_microusd", "reserved", dollars)
    charged = shown("charged_microusd", "charged", dollars)

    def matching(self, rows: Any, wanted: str, run: Run | None) -> Any:
        return (rows.filter(run=run) if run else rows.filter(run__session=wanted)).order_by("run_id", "attempt")


@admin.register(Runner)
class RunnerPage(ReadOnlyPage):
    list_display = ("name", "id", shown("seen_at", "last seen", when))


@admin.register(AuditEntry)
class AuditPage(ReadOnlyPage):
    list_display = ("action", "subject", "actor", "tenant", "detail", shown("at", "when", when))
    fields = ("at", "actor", "action", "subject", "tenant", "detail")
    search_fields = ("actor", "action", "subject", "=tenant")
