"""One live rendering of a run, shared by all the sockets of this process that show it."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Iterator
from html import escape

from runs import db
from runs.kernel.record.events import ROUTINE, Draft, Event
from runs.models import Run
from runs.record import Untraced
from runs.runner.consumer import runner
from runs.timeline.fold import Outline, Timeline
from runs.timeline.rows import rows_html
from runs.timeline.steps import SHOWN_OUTPUT, charges_of
from runs.timeline.summary import render_parts

logger = logging.getLogger(__name__)
SUMMARY_GAP_SECONDS = 0.1
SUMMARY_AGE_SECONDS = 2  # A run also changes with no event: when it begins to wait, or goes back to the queue.
PAUSE_SECONDS = 0.4  # About how long after asking a person a run begins to wait.
UNTRACED_SECONDS = 1
DRAFT_CHARACTERS = 6000
_TAKES_A_DRAFT_BACK = frozenset({"model_call", "model_error", "killed", "agent_finished", "run_stopped"})
_CUTS_CALLS_OFF = frozenset({"agent_finished", "run_stopped"})
Parts = dict[str, str]


class LiveRun:
    _open: dict[str, LiveRun] = {}

    def __init__(self, run: Run) -> None:
        self.timeline = Timeline(run.after_seq)
        self.summary: dict[bool, Parts] = {}  # By whether the reader is an administrator.
        self.summary_seq = -1
        self.drafts_html = _drafts_html({})
        self.finished = False
        self.failed = False
        self.changed = asyncio.Event()  # Replaced each time that it is set.
        self._run = run
        self._url = run.get_absolute_url()
        self._drafts: dict[str, str] = {}
        # Once a trace is full it takes no more of these, so nothing in the transcript comes before one.
        self._surely_routine = ROUTINE if run.setup.recipe["read_only"] else ROUTINE - {"tool_call", "tool_result"}
        self._looked_at = 0.0  # At the transcript, for the calls that a full trace does not take.
        self._readers: list[bool] = []
        self._stale = asyncio.Event()
        self._rendered: dict[int, str] = {}
        self._tasks = [runner().spawn(self._follow()), runner().spawn(self._summarise())]
        for task in self._tasks:
            task.add_done_callback(self._notice_failure)

    @classmethod
    @contextlib.contextmanager
    def shared(cls, run: Run, *, is_admin: bool) -> Iterator[LiveRun]:
        live = cls._open.get(run.id) or cls._open.setdefault(run.id, cls(run))
        live._readers.append(is_admin)
        if is_admin not in live.summary:
            live._stale.set()
        try:
            yield live
        finally:
            live._readers.remove(is_admin)
            if not live._readers:
                del cls._open[run.id]
                for task in live._tasks:
                    task.cancel()

    def rows_since(self, seq: int) -> str:
        """Swaps that bring a page from `seq` up to date, with the cursor that it then has."""
        if seq not in self._rendered:
            rows = self.timeline.changed_since(seq)
            replaced = rows_html(self._url, (row for row in rows if row.seq <= seq))
            added = rows_html(self._url, (row for row in rows if row.seq > seq))
            cursor = (
                f'<i id="cursor" data-seq="{self.timeline.seq}" data-started="{self.timeline.axis_zero}" hidden></i>'
            )
            self._rendered[seq] = f'{replaced}<ol id="rows" hx-swap-oob="beforeend">{added}</ol>{cursor}'
        return self._rendered[seq]

    async def _follow(self) -> None:
        untraced, seq = Untraced(self._run.id, SHOWN_OUTPUT), self._run.after_seq
        with runner().watchers.watch(self._run.session_id, seq) as watcher:
            while not self.timeline.ended:
                timer = asyncio.get_running_loop().call_later(UNTRACED_SECONDS, watcher.wake)
                items = [item for item in await watcher.read() if item.run_id == self._run.id]
                timer.cancel()
                events = [item for item in items if isinstance(item, Event)]
                if not events or any(event.kind not in self._surely_routine for event in events):
                    items = await self._with_untraced(items, untraced, seq)
                if any(event.kind in _CUTS_CALLS_OFF for event in events):
                    self.timeline.charges = await db.read_patiently(charges_of, self._run)
                seq = events[-1].seq if events else seq
                if items:
                    self._take(items)

    async def _with_untraced(self, items: list[Event | Draft], untraced: Untraced, seq: int) -> list[Event | Draft]:
        events = [item for item in items if isinstance(item, Event)]
        if not events and time.monotonic() - self._looked_at < UNTRACED_SECONDS:
            return items
        self._looked_at = time.monotonic()
        steps = await db.read_patiently(lambda: list(untraced.merged_with(events, seq)))
        if len(steps) == len(events):
            return items
        return [*(item for item in items if isinstance(item, Draft)), *steps]

    def _take(self, items: list[Event | Draft]) -> None:
        for item in items:
            if isinstance(item, Draft):
                self._drafts[item.agent_id] = (self._drafts.get(item.agent_id, "") + item.text)[-DRAFT_CHARACTERS:]
                continue
            self.timeline.extend([item])
            self._rendered.clear()
            self._stale.set()
            if item.kind in _TAKES_A_DRAFT_BACK:
                self._drafts.pop(item.agent_id, None)
        self.drafts_html = _drafts_html(self._drafts)
        self._announce()

    async def _summarise(self) -> None:
        while True:
            self._stale.clear()
            outline, ended = self.timeline.outline(), self.timeline.ended
            self.summary = await db.call(_summaries, self._run.id, outline, set(self._readers), ended)
            is_about_to_wait = outline.awaits_a_person and outline.seq != self.summary_seq
            self.summary_seq = outline.seq
            self.finished = ended
            self._announce()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._stale.wait(), PAUSE_SECONDS if is_about_to_wait else SUMMARY_AGE_SECONDS)
            if not self.timeline.ended:
                await asyncio.sleep(SUMMARY_GAP_SECONDS)

    def _announce(self) -> None:
        changed, self.changed = self.changed, asyncio.Event()
        changed.set()

    def _notice_failure(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            logger.error("The live view of run %s failed", self._run.id, exc_info=error)
            self.failed = True
            self._announce()


def _summaries(run_id: str, outline: Outline, readers: set[bool], ended: bool) -> dict[bool, Parts]:
    run = Run.objects.select_related("setup").get(id=run_id)
    if not (run.is_live or ended):
        return {}  # The events that explain its ending are still to be read.
    return {is_admin: render_parts(run, outline, is_admin=is_admin) for is_admin in readers}


def _drafts_html(drafts: dict[str, str]) -> str:
    blocks = (
        f'<div class="draft"><span class="tag">Draft · {escape(agent)}</span><p>{escape(text)}</p></div>'
        for agent, text in drafts.items()
    )
    return f'<div id="drafts">{"".join(blocks)}</div>'
