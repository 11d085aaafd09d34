"""The only ways in which the upper apps start, stop, continue and decide for runs."""

import asyncio
import contextlib
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from django.conf import settings
from django.db.models import Q
from pydantic_core import from_json

from runs import db
from runs.access import Caller
from runs.budgets import payer_of
from runs.config import policy
from runs.config.cache import ConfigCache
from runs.config.continuing import prepare_continuing
from runs.config.prepare import Prepared, SessionOptions, prepare, prepare_capped, prepare_recipe, recipe_for
from runs.journal import waiting
from runs.journal.admission import NewRun, Repeated, insert_session
from runs.journal.recovery import close_unattended
from runs.kernel.errors import Refusal, Stop
from runs.kernel.limits.catalog import WORD_BYTES
from runs.kernel.missions.repl import Repl
from runs.kernel.record.past import Decision
from runs.kernel.run import Program
from runs.kernel.terms.terms import Terms
from runs.kernel.text import Json, byte_size, clean, encode
from runs.models import AuditEntry, Controls, Run, Tenant
from runs.models.fields import new_id
from runs.runner.consumer import runner
lazy from runs.runner.queue import enqueue

KILL_PATIENCE_SECONDS = 2
LABEL_CHARACTERS = 20_000
NOTE_CHARACTERS = 4000


class Started(NamedTuple):
    session_id: str
    run_id: str
    repeated: Run | None = None  # The earlier run, if this request only repeated it.


def open_session(caller: Caller, choice: SessionOptions) -> str:
    """A session with no run yet. The caller's right to `choice.tenant` has been checked."""
    recipe = recipe_for(choice)
    if choice.approve:
        recipe.terms(needs_model=False)  # It refuses a name that is no tool's.
    insert_session(session_id := new_id(), caller, choice)
    return session_id


async def start_run(
    new: NewRun,
    snapshot: ConfigCache | None = None,
    *,
    program: Program | None = None,
    here: bool = False,
    caps: Mapping[str, int] | None = None,
) -> Started:
    """Raises `Refusal`, and then no run exists. With `here` or a `program`, this process hosts it even in a cluster.

    `caps` lower limits for this run alone. Each is a valid value of a limit that a manifest could name.
    """
    snapshot = snapshot or await ConfigCache.read()
    try:
        prepared = await _prepare(new, snapshot, caps)
        # In a task of its own: once the run is stored it must be hosted, even if this caller has gone.
        await asyncio.shield(runner().spawn(_hand_over(new, prepared, program, here)))
    except Stop as unstored:
        raise Refusal(unstored.code, f"{unstored.message} {unstored.hint}", 503) from None
    except Refusal as refusal:
        # A repeat gets its first answer, even if no new run could start now.
        cause = (await db.call(new.repetition) if new.idempotency_key else None) or refusal
        if isinstance(cause, Repeated):
            return Started(cause.run.session_id, cause.run.id, cause.run)
        raise cause from None
    return Started(new.session_id, new.id)


def continuing(caller: Caller, run: Run) -> NewRun:
    """What `start_run` takes to go on where `run` stopped. `run` came from `caller.runs()`. Reads the database."""
    session = caller.session(run.session_id)
    choice = SessionOptions(**session.choice)
    return NewRun(caller, choice, run.message, run.input, session.id, in_new_session=False, continues=run)


async def decide(
    caller: Caller, run: Run, approval_id: str, *, allow: bool, note: str = "", for_run: bool = False
) -> None:
    """`run` came from `caller.runs()`: whoever may see a run may decide. Raises `Refusal` if another was first."""
    if len(note) > NOTE_CHARACTERS:
        raise Refusal("request/invalid", f"note: has {len(note):,} characters; the most is {NOTE_CHARACTERS:,}")
    scrub = (await db.read(lambda: policy.keyring_of(policy.host_in_force()))).scrub if note else str
    decision = Decision(approval_id, allow, caller.name, scrub(clean(note).strip()), for_run)
    requeue = partial(enqueue, run.id, payer_of(run.tenant_id, run.owner)) if settings.PLNT.cluster else None
    await db.call(waiting.decide, run.id, decision, requeue)
    runner().spawn(runner().take_up_decided())


async def _prepare(new: NewRun, snapshot: ConfigCache, caps: Mapping[str, int] | None) -> Prepared:
    if pause := await snapshot.aget(pause_for, new.choice.tenant):
        raise Refusal("host/paused", pause, 503)
    if new.continues:
        prepared = await db.call(prepare_continuing, new.continues, new.choice)
        return await db.call(prepare_recipe, replace(prepared.recipe, caps=dict(caps))) if caps else prepared
    if caps:
        prepared = await snapshot.aget(prepare_capped, new.choice, *caps.items())
    else:
        prepared = await snapshot.aget(prepare, new.choice)
    new.text = clean(new.text)
    _refuse_the_unsendable(new, prepared.terms)
    scrub = prepared.terms.keyring.scrub
    if new.input is not None:
        new.input = _scrubbed(new.input, prepared)
        new.text = new.text or _text_of(new.input)
        if prepared.terms.agent.manifest.workflow:  # It is given the input, so its text is only a label.
            new.text = new.text[:LABEL_CHARACTERS]
    new.text = scrub(clean(new.text))
    if not new.text.strip():
        raise Refusal("request/invalid", "text: the message is empty")
    return prepared


def _refuse_the_unsendable(new: NewRun, terms: Terms) -> None:
    """An agent's message goes to a model whole. A workflow may send its input in parts, but must hold it."""
    size = byte_size(new.text)
    if new.input is not None:
        size = max(size, len(_encoded(new.input)))
    name, bytes_each = "capability_argument_bytes", 1
    if terms.agent.manifest.workflow:
        name, bytes_each = "workflow_heap_words", WORD_BYTES
    limit = terms.limits[name] or 0
    if size > limit * bytes_each:
        cause = f"The message has {size} bytes, so it can never be sent: {name} limit {limit} would be exceeded"
        raise Refusal("request/message_too_large", f"{cause}; shorten it, or {terms.cure_for(name)}")


def _encoded(input: Json) -> bytes:
    try:
        return encode(input)
    except (ValueError, RecursionError) as error:
        raise Refusal("request/invalid", f"input: {error}") from None


def _scrubbed(input: Json, prepared: Prepared) -> Json:
    try:
        scrubbed: Json = from_json(prepared.terms.keyring.scrub_json(encode(input).decode()))
    except (ValueError, RecursionError) as error:
        raise Refusal("request/invalid", f"input: {error}") from None
    return scrubbed


def _text_of(input: Json) -> str:
    return input["text"] if input.keys() == {"text"} and isinstance(input["text"], str) else encode(input).decode()


def pause_for(tenant: str | None) -> str | None:
    if Controls.current().paused:
        return "An administrator has paused all new runs."
    if Tenant.objects.filter(id=tenant, paused=True).exists():
        return f"An administrator has paused new runs for {tenant}."
    return None


async def _hand_over(new: NewRun, prepared: Prepared, program: Program | None, here: bool) -> None:
    if here or program or not settings.PLNT.cluster:
        await runner().accept(new, prepared, program)
    else:
        await runner().journal.call(new.store, prepared, None, "queued", partial(enqueue, new.id, new.payer))


async def kill_run(caller: Caller, run: Run) -> bool:
    """False if it had ended. `run` came from `caller.runs()`: whoever may see a run may kill it.

    The kill comes before any write. The answer waits a little for the ending to be stored, so that the session is
    free by then, but not for a database that is locked.
    """
    killing = runner().spawn(_kill(run, caller.name))
    await asyncio.wait([killing], timeout=KILL_PATIENCE_SECONDS)
    return killing.result() if killing.done() else True


async def _kill(run: Run, by: str) -> bool:
    local, hosted = runner(), runner().hosted.get(run.id)
    killed = await local.run_kill({"run_id": run.id, "by": by}) or (run.is_live and await _kill_elsewhere(run, by))
    if killed:
        with contextlib.suppress(Stop):  # The kill stands even if the disk is full.
            await local.journal.call(AuditEntry.note, by, "run.kill", run.id, run.tenant_id, keep=True)
    if killed and hosted:
        await hosted.ended.wait()
    return killed


async def _kill_elsewhere(run: Run, by: str) -> bool:
    local, this = runner(), Run.objects.filter(id=run.id)
    stop = Stop.requested(by)
    if local.broadcast:
        local.broadcast.kill(run.id, by)
    # First, so that a pause or a claim that is under way sees it.
    await db.patiently(lambda: this.live().update(kill_by=by))
    if await db.patiently(close_unattended, this.filter(Q(runner=None) | Q(runner="idle") | Q(status="waiting")), stop):
        local.announce([run.session_id])
        return True
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(KILL_PATIENCE_SECONDS):
            while not (ended := await db.read_patiently(this.exclude(ended_at=None).values("cause").first)):
                await asyncio.sleep(0.025)
                if local.broadcast:  # Again: its worker may have claimed it, but not yet begun it.
                    local.broadcast.kill(run.id, by)
            return ended["cause"] == stop.code
    return True


MESSAGE = "A REPL session"


async def open_repl(new: NewRun) -> Repl:
    """Raises `Refusal`."""
    repl = Repl()
    await start_run(new, program=repl.serve)
    hosted = runner().hosted[new.id]

    async def close_with_the_run() -> None:
        await hosted.ended.wait()
        repl.close(hosted.error or "The run has ended.")

    runner().spawn(close_with_the_run())
    return repl
