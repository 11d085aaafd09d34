"""Routes that start, follow and stop runs."""

from typing import Any, Self

from django.conf import settings
from django.http import HttpResponse
from ninja import Query, Router
from pydantic import Field, model_validator

from console.api import schemas
from console.api.auth import token_check
from console.api.base import ANY_NUMBER, Body, Word, in_thread
from console.api.handler import ApiRequest, Stream, json_response
from console.api.paging import ROWS_AT_ONCE, page_response
from console.api.run_query import RunQuery, refuse_unknown
from console.api.waiting import until_it_has_ended
from runs import db, service
from runs.access import Caller, not_found
from runs.config.prepare import SessionOptions
from runs.journal.admission import NewRun
from runs.kernel.documents.bundle import PARENT
from runs.kernel.documents.limits_table import Requests
from runs.kernel.errors import Refusal
from runs.kernel.text import digest
from runs.kernel.workspace import download_patch
from runs.models import Event, Run, Session
from runs.models.run import RunQuerySet
from runs.runner.consumer import runner
from runs.watchers import Watcher
from runs.web.permit import Permit
from runs.web.stream import StreamConsumer

router = Router(tags=["runs"])
SESSION = "/tenants/{tenant}/sessions/{session_id}"
_EVENTS = {"content": {"text/event-stream": {"schema": {"type": "string"}}}}
_STREAM = {"description": "Server-sent events", **_EVENTS}
_ACCEPTED_OR_ENDED = {200: schemas.RunDetail, 202: schemas.AcceptedMessage}
_PATCH = {"description": "A patch", "content": {"text/x-diff": {"schema": {"type": "string"}}}}


class NewSession(Body):
    bundle: Word | None = Field(None, description="An installed bundle. Default: the parent.")
    workspace: Word | None = None
    read_only: bool | None = None
    model: Word | None = Field(None, description="An alias, or drill:NAME, in place of the bundle's model.")
    approve: list[Word] = Field([], max_length=200, description="Tools whose calls wait for a person.")
    ref: Word | None = Field(None, description="The branch, tag or commit to check out, if the workspace is a git URL.")
    base: Word | None = Field(None, description="What read_diff compares with, from their merge base.")

    def choice(self, tenant: str) -> SessionOptions:
        return SessionOptions(
            tenant,
            self.bundle or PARENT,
            self.workspace,
            self.model,
            bool(self.read_only),
            approve=tuple(self.approve),
            base=self.base,
            ref=self.ref,
        )


class RunOptions(Body):
    limits: Requests = Field({}, description="Lower limits, for this run alone.")
    wait: bool = Field(False, description="Reply with the run, once it has ended.")


class NewMessage(RunOptions):
    text: str | None = None
    input: dict[str, Any] | None = Field(None, description="For a workflow.")

    @model_validator(mode="after")
    def _has_one(self) -> Self:
        if (self.text is None) == (self.input is None):
            raise ValueError("needs either text or input")
        return self


class NewSessionAndMessage(NewSession, NewMessage):
    stream: bool = Field(False, description="Reply with the run's events, to its end.")

    @model_validator(mode="after")
    def _has_one_kind_of_reply(self) -> Self:
        if self.stream and self.wait:
            raise ValueError("may ask for stream or for wait, but not for both")
        return self


def _session(caller: Caller, tenant: str, session_id: str) -> Session:
    session = caller.session(session_id)
    if session.tenant_id != tenant:
        raise not_found("session")
    return session


def _new_run(request: ApiRequest, choice: SessionOptions, message: NewMessage, scope: str) -> NewRun:
    key = request.META.get("HTTP_IDEMPOTENCY_KEY")
    idempotency_key = digest([request.auth.id, scope, key]) if key else None
    return NewRun(request.auth, choice, message.text or "", message.input, idempotency_key=idempotency_key)


def _stream(request: ApiRequest, watcher: Watcher, *, until_idle: bool = False, until_run: str = "") -> Stream:
    permit = request.held.enter_context(Permit(token_check(request), watcher.wake, request.snapshot))
    return Stream(StreamConsumer(request.auth, permit, watcher, until_idle=until_idle, until_run=until_run))


async def _start(request: ApiRequest, new: NewRun, options: RunOptions) -> service.Started:
    new.traceparent = request.META.get("HTTP_TRACEPARENT")
    return await service.start_run(new, request.snapshot, caps=options.limits)


async def _reply(
    request: ApiRequest, tenant: str, started: service.Started, options: RunOptions, accepted: object
) -> HttpResponse:
    if not options.wait:
        return json_response(accepted, 202)
    await until_it_has_ended(request, started.session_id, started.run_id)
    return await db.read(_detail, request.auth, tenant, started.run_id)


@router.post(
    "/tenants/{tenant}/runs",
    response={200: schemas.RunDetail, 202: schemas.AcceptedRun},
    openapi_extra={"responses": {200: {"description": "With wait, the run. With stream, its events.", **_EVENTS}}},
)
async def start_run(request: ApiRequest, tenant: str, body: NewSessionAndMessage) -> HttpResponse:
    """A session and its first message in one call. Honours `Idempotency-Key`."""
    new = _new_run(request, body.choice(tenant), body, tenant)
    if not body.stream:
        started = await _start(request, new, body)
        accepted = schemas.AcceptedRun(session_id=started.session_id, run_id=started.run_id)
        return await _reply(request, tenant, started, body, accepted)
    watcher = request.held.enter_context(runner().watchers.watch(new.session_id, 0, is_new=True))
    started = await _start(request, new, body)
    if started.repeated:
        watcher = request.held.enter_context(runner().watchers.watch(started.session_id, 0))
    return _stream(request, watcher, until_run=started.run_id)


@router.post("/tenants/{tenant}/sessions", response={201: schemas.OpenedSession})
@in_thread
def open_session(request: ApiRequest, tenant: str, body: NewSession = NewSession()) -> HttpResponse:  # noqa: B008
    session_id = service.open_session(request.auth, body.choice(tenant))
    return json_response(schemas.OpenedSession(session_id=session_id), 201)


@router.post(f"{SESSION}/messages", response=_ACCEPTED_OR_ENDED)
async def send_message(request: ApiRequest, tenant: str, session_id: str, body: NewMessage) -> HttpResponse:
    """409 while a run is live. Honours `Idempotency-Key`."""
    session = await db.call(_session, request.auth, tenant, session_id)
    new = _new_run(request, SessionOptions(**session.choice), body, f"{tenant}/{session_id}")
    new.session_id, new.in_new_session = session_id, False
    started = await _start(request, new, body)
    return await _reply(request, tenant, started, body, schemas.AcceptedMessage(run_id=started.run_id))


@router.get(f"{SESSION}/events", response=schemas.EventList)
@in_thread
def list_events(request: ApiRequest, tenant: str, session_id: str, after: int = ANY_NUMBER) -> HttpResponse:
    """At most 1,000, and fewer if they are large. Ask again after the last one until none come."""
    page = Event.objects.filter(session_id=session_id, seq__gt=after).page(1000)
    _session(request.auth, tenant, session_id)  # After the read, since a run can turn private at any time.
    return HttpResponse(f'{{"events":[{",".join(event.json() for event in page)}]}}', "application/json")


@router.get(f"{SESSION}/stream", openapi_extra={"responses": {200: _STREAM}})
async def stream_events(
    request: ApiRequest, tenant: str, session_id: str, after: int = ANY_NUMBER, until_idle: bool = False
) -> HttpResponse:
    """Server-sent events. `Last-Event-ID` takes the place of `after`."""
    await db.call(_session, request.auth, tenant, session_id)
    if resume := request.META.get("HTTP_LAST_EVENT_ID", "").strip():
        if not (resume.isascii() and resume.isdigit() and len(resume) < 18):
            raise Refusal("request/invalid", "Last-Event-ID: must be an event's seq")
        after = int(resume)
    watcher = request.held.enter_context(runner().watchers.watch(session_id, after))
    return _stream(request, watcher, until_idle=until_idle)


@router.post(f"{SESSION}/kill", response=schemas.Killed)
async def kill(request: ApiRequest, tenant: str, session_id: str) -> HttpResponse:
    run = await db.read(_live_run, request.auth, tenant, session_id)
    return json_response(schemas.Killed(killed=run is not None and await service.kill_run(request.auth, run)))


def _live_run(caller: Caller, tenant: str, session_id: str) -> Run | None:
    live = caller.runs().live().filter(tenant=tenant, session=session_id)
    if run := live.only("runner", "ended_at", "session", "tenant").first():
        return run
    _session(caller, tenant, session_id)
    return None


@router.get(f"{SESSION}/patch", openapi_extra={"responses": {200: _PATCH}})
async def get_patch(request: ApiRequest, tenant: str, session_id: str) -> HttpResponse:
    """The session's changes to its private copy, for `git apply`."""
    await db.call(_session, request.auth, tenant, session_id)
    return HttpResponse(await download_patch(settings.PLNT.home, session_id, tenant), "text/x-diff")


@router.get("/tenants/{tenant}/runs", response=schemas.RunList)
@in_thread
def list_runs(request: ApiRequest, tenant: str, query: Query[RunQuery]) -> HttpResponse:
    """Newest first, and fewer than `limit` if they are large. For the next page, pass the last id as `before`."""
    refuse_unknown(request.GET)
    runs = query.narrow(_reported_runs(request.auth, tenant))
    return page_response("runs", map(schemas.run_json, runs[: query.limit].iterator(ROWS_AT_ONCE)))


@router.get("/tenants/{tenant}/runs/{run_id}", response=schemas.RunDetail)
@in_thread
def get_run(request: ApiRequest, tenant: str, run_id: str) -> HttpResponse:
    return _detail(request.auth, tenant, run_id)


def _detail(caller: Caller, tenant: str, run_id: str) -> HttpResponse:
    run = _reported_runs(caller, tenant).filter(id=run_id).first()
    if run is None:
        raise not_found("run")
    detail: schemas.RunDetail = {**schemas.run_json(run), "receipts": [row.load() for row in run.receipts.all()]}
    return json_response(detail)


class NewDecision(Body):
    allow: bool
    note: str | None = Field(None, description="With a denial, it goes to the model.")
    for_run: bool = Field(False, description="Allow this tool for the rest of the run.")


@router.post("/tenants/{tenant}/runs/{run_id}/approvals/{approval_id}", response=schemas.Decided)
async def decide(request: ApiRequest, tenant: str, run_id: str, approval_id: str, body: NewDecision) -> HttpResponse:
    """Allow or deny a call that waits. A second decision is a 409."""
    run = await db.read(_run, request.auth, tenant, run_id)
    await service.decide(request.auth, run, approval_id, allow=body.allow, note=body.note or "", for_run=body.for_run)
    return json_response(schemas.Decided(allowed=body.allow))


@router.post("/tenants/{tenant}/runs/{run_id}/continue", response=_ACCEPTED_OR_ENDED)
async def continue_run(
    request: ApiRequest,
    tenant: str,
    run_id: str,
    body: RunOptions = RunOptions(),  # noqa: B008
) -> HttpResponse:
    """Take up a session's latest run where it stopped. 409 if it gave a whole answer, is live, or is not the latest."""
    new = await db.read(lambda: service.continuing(request.auth, _run(request.auth, tenant, run_id)))
    started = await _start(request, new, body)
    return await _reply(request, tenant, started, body, schemas.AcceptedMessage(run_id=started.run_id))


def _run(caller: Caller, tenant: str, run_id: str) -> Run:
    run = caller.run(run_id)
    if run.tenant_id != tenant:
        raise not_found("run")
    return run


def _reported_runs(caller: Caller, tenant: str) -> RunQuerySet:
    """With just the columns that `run_json` reads."""
    runs = caller.runs().filter(tenant=tenant).select_related("setup__version")
    return runs.defer("input", "pause", "setup__recipe", "setup__version__files")
