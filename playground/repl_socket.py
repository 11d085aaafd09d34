"""The REPL panel's socket. Its first input starts a run, and closing the socket ends that run."""

import asyncio
from urllib.parse import parse_qsl

from django.template.loader import render_to_string

from playground.menu import Menu
from runs import db
from runs.access import STRANGER, address_of
from runs.journal.admission import NewRun
from runs.kernel.errors import Refusal
from runs.kernel.missions.repl import Repl
from runs.kernel.text import Json, clean
from runs.service import MESSAGE, open_repl
from runs.web.page_socket import PageSocket


class ReplSocket(PageSocket):
    _repl: Repl | None = None
    _opened_as: NewRun | None = None
    _work: asyncio.Task[None] | None = None

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        source = self.field(text_data, "source")
        if not isinstance(source, str) or (self._work and not self._work.done()):
            return  # The page sends one input at a time.
        self._work = asyncio.create_task(self._answer(clean(source)))

    async def disconnect(self, code: int) -> None:
        await super().disconnect(code)
        if self._repl:
            self._repl.close()

    async def _answer(self, source: str) -> None:
        entry: Json = {"source": source}
        try:
            if self._repl is None:
                new = self._opened_as = await db.call(self._new_run)
                self.permit.doubt()  # It has not been checked for this run.
                self._repl, entry["run_id"] = await open_repl(new), new.id
            if not await self.may_go_on():
                self._repl.close()
                return
            entry |= await self._repl.evaluate(source)
        except Refusal as refusal:
            entry["error"] = refusal.message
        if entry.get("ended"):
            self._repl = None
        html = await db.call(render_to_string, "playground/repl_entry.html", entry)
        if await self.may_go_on():
            await self.send(html)

    def ensure_same_rights(self) -> None:
        """A member who was removed, or has signed out, might open a REPL still, but not keep this one."""
        if opened := self._opened_as:
            now = self._new_run()
            if (now.caller.id, now.choice) != (opened.caller.id, opened.choice):
                raise Refusal("auth/changed", "This REPL was opened with other rights.", 403)

    def _new_run(self) -> NewRun:
        if (caller := self.caller()) is STRANGER:
            raise Refusal("auth/missing", "Reload the page: the REPL needs its cookie.", 403)
        picked = dict(parse_qsl(clean(self.scope["query_string"].decode().replace("%00", ""))))
        forwarded = dict(self.scope["headers"]).get(b"x-forwarded-for", b"").decode("latin-1")
        menu = Menu(caller, picked | {"model": "-"}, repl=True)
        menu.ensure_open()
        return menu.new_run(MESSAGE, address_of(self.scope["client"][0], forwarded))
