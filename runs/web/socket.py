"""The run view's socket. The page sends the `seq` that it has, and gets HTML for htmx to swap in from there."""

import asyncio
import contextlib
import time

from runs import db
from runs.access import Caller
from runs.kernel.errors import Refusal
from runs.models import Run
from runs.web.live import LiveRun
from runs.web.page_socket import FINISHED, FORBIDDEN, TRY_AGAIN, PageSocket

HEARTBEAT_SECONDS = 3  # A third of the silence after which the page says that it has stalled.
HEARTBEAT = "<!-- -->"


class RunSocket(PageSocket):
    _pump: asyncio.Task[None] | None = None

    async def connect(self) -> None:
        try:
            self._reader, self._run = await db.call(self._authorise)
        except Refusal:
            await self.close()
        else:
            await super().connect()

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        after = self.field(text_data, "after")
        if type(after) is not int or self._pump:
            await self.close(FORBIDDEN)
        else:
            self._pump = asyncio.create_task(self._keep_up_to_date(after))

    async def disconnect(self, code: int) -> None:
        await super().disconnect(code)
        if self._pump:
            self._pump.cancel()

    def _authorise(self) -> tuple[Caller, Run]:
        caller = self.caller()
        return caller, caller.run(self.scope["url_route"]["kwargs"]["run_id"])

    def ensure_same_rights(self) -> None:
        if self._authorise()[0].is_admin != self._reader.is_admin:
            raise Refusal("auth/changed", "This page was opened with other rights.", 403)

    async def _keep_up_to_date(self, seq: int) -> None:
        with LiveRun.shared(self._run, is_admin=self._reader.is_admin) as live:
            await self._send_changes(live, seq)

    async def _send_changes(self, live: LiveRun, seq: int) -> None:
        """A slow reader gets fewer, larger messages, so nothing piles up for it."""
        shown: dict[str, str] = {}
        opened_at = seq
        was_private = self._run.private
        sent_at = time.monotonic()
        while not live.failed:
            if live.timeline.private and not was_private:
                was_private = True
                self.permit.doubt()
            changed, summary = live.changed, live.summary.get(self._reader.is_admin, {})
            finished = live.finished and bool(summary)
            parts = {"drafts": live.drafts_html} | (summary if live.summary_seq >= opened_at else {})
            swaps = [html for name, html in parts.items() if shown.get(name) != html]
            shown |= parts
            if live.timeline.seq > seq:
                swaps.insert(0, live.rows_since(seq))
                seq = live.timeline.seq
            if not await self.may_go_on():  # Only now, so that it covers all that is about to be sent.
                return
            if swaps or time.monotonic() - sent_at >= HEARTBEAT_SECONDS:
                await self.send("".join(swaps) or HEARTBEAT)
                sent_at = time.monotonic()
            if finished:
                await self.close(FINISHED)
                return
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(sent_at + HEARTBEAT_SECONDS - time.monotonic()):
                    await changed.wait()
        await self.close(TRY_AGAIN)
