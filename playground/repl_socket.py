"""The REPL panel's socket. Its first input starts a run, and closing the socket ends that run.

The page sends `source` to evaluate. While that runs, it may send `peek` for what has been printed, or `stop`.
"""

import asyncio
from dataclasses import replace

from django.http import QueryDict
from django.template.loader import render_to_string

from playground.menu import Menu
from playground.outlook import run_clock_ms
from playground.picks import BUNDLES_OWN_MODEL, Picks
from runs import db
from runs.access import STRANGER, address_of
from runs.journal.admission import NewRun
from runs.kernel.errors import Refusal
from runs.kernel.missions.repl import Repl
from runs.kernel.text import Json, clean
from runs.service import MESSAGE, open_repl
from runs.web.page_socket import PageSocket

PEEKED_CHARACTERS = 2000


class ReplSocket(PageSocket):
    _repl: Repl | None = None
    _opened_as: NewRun | None = None
    _work: asyncio.Task[None] | None = None
    _evaluation: asyncio.Task[Json] | None = None
    _end_watch: asyncio.Task[None] | None = None
    _is_stopped = False

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        source = self.field(text_data, "source")
        if self._work is None or self._work.done():
            if isinstance(source, str):
                self._is_stopped = False
                self._work = asyncio.create_task(self._answer(clean(source)))
        elif self.field(text_data, "stop"):
            self._is_stopped = True
            if self._evaluation:
                self._evaluation.cancel()
        elif self.field(text_data, "peek") and self._repl and self._evaluation:
            await self._show("repl_progress", {"printed": self._repl.printed[-PEEKED_CHARACTERS:]})

    async def disconnect(self, code: int) -> None:
        await super().disconnect(code)
        if self._repl:
            self._repl.close()

    async def _answer(self, source: str) -> None:
        entry: Json = {"source": source}
        try:
            if self._repl is None:
                self._repl, opening = await self._open()
                entry |= opening
            repl = self._repl
            if not await self.may_go_on():
                repl.close()
                return
            entry |= await self._evaluate(repl, source)
        except Refusal as refusal:
            entry["error"] = refusal.message
        await self._show("repl_entry", entry)

    async def _open(self) -> tuple[Repl, Json]:
        new, clock_ms = await db.call(self._new_run_and_clock)
        self._opened_as = new
        self.permit.doubt()  # It has not been checked for this run.
        repl = await open_repl(new)
        self._end_watch = asyncio.create_task(self._announce_end(repl))
        return repl, {"run_id": new.id, "clock_ms": clock_ms}

    async def _evaluate(self, repl: Repl, source: str) -> Json:
        if self._is_stopped:
            return {"stopped": True}
        evaluation = self._evaluation = asyncio.create_task(repl.evaluate(source))
        await asyncio.wait([evaluation])
        self._evaluation = None
        if evaluation.cancelled():
            return {"stopped": True, "printed": repl.printed}
        outcome = evaluation.result()
        return {"cut_short": True} if outcome["ended"] else outcome

    async def _announce_end(self, repl: Repl) -> None:
        reason = await repl.ended()
        if self._work:
            await asyncio.wait([self._work])
        self._repl = None
        await self._show("repl_ended", {"reason": reason})

    async def _show(self, template: str, context: Json) -> None:
        html = await db.read(render_to_string, f"playground/{template}.html", context)
        if await self.may_go_on():
            await self.send(html)

    def ensure_same_rights(self) -> None:
        """A member who was removed, or has signed out, might open a REPL still, but not keep this one."""
        if opened := self._opened_as:
            now = self._new_run(self._menu())
            if (now.caller.id, now.choice) != (opened.caller.id, opened.choice):
                raise Refusal("auth/changed", "This REPL was opened with other rights.", 403)

    def _new_run_and_clock(self) -> tuple[NewRun, int]:
        menu = self._menu()
        return self._new_run(menu), run_clock_ms(menu.prepared().terms)

    def _new_run(self, menu: Menu) -> NewRun:
        forwarded = dict(self.scope["headers"]).get(b"x-forwarded-for", b"").decode("latin-1")
        return menu.new_run(MESSAGE, address_of(self.scope["client"][0], forwarded))

    def _menu(self) -> Menu:
        if (caller := self.caller()) is STRANGER:
            raise Refusal("auth/missing", "Reload the page: the REPL needs its cookie.", 403)
        picks = Picks.parse(QueryDict(clean(self.scope["query_string"].decode().replace("%00", ""))))
        menu = Menu(caller, replace(picks, model=BUNDLES_OWN_MODEL, drill=""), repl=True)
        menu.ensure_open()
        return menu
