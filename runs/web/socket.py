"""The run view's socket. The page sends the `seq` that it has, and gets HTML for htmx to swap in from there."""

import asyncio
import time

from runs import db
from runs.access import Caller
from runs.kernel.errors import Refusal
from runs.models import Run
from runs.web.live import LiveRun
from runs.web.page_socket import PageSocket

RECHECK_SECONDS = 5  # How soon a sign-out, or leaving the tenant, ends an open socket.
FINISHED, FORBIDDEN, TRY_AGAIN = 1000, 4403, 4503


class RunSocket(PageSocket):
    _pump: asyncio.Task[None] | None = None

    async def connect(self) -> None:
        try:
            self._reader, self._run = await db.call(self._authorise)
        except Refusal:
            await self.close()
        else:
            await self.accept()

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        after = self.field(text_data, "after")
        if type(after) is not int or self._pump:
            await self.close(FORBIDDEN)
        else:
            self._pump = asyncio.create_task(self._keep_up_to_date(after))

    async def disconnect(self, code: int) -> None:
        if self._pump:
            self._pump.cancel()

    def _authorise(self) -> tuple[Caller, Run]:
        caller = self.caller()
        return caller, caller.run(self.scope["url_route"]["kwargs"]["run_id"])

    async def _keep_up_to_date(self, seq: int) -> None:
        try:
            with LiveRun.shared(self._run, is_admin=self._reader.is_admin) as live:
                code = await self._send_changes(live, seq)
        except Refusal as refusal:
            code = FORBIDDEN if refusal.status == 404 else TRY_AGAIN
        except db.UNAVAILABLE:
            code = TRY_AGAIN
        await self.close(code)

    async def _send_changes(self, live: LiveRun, seq: int) -> int:
        """A slow reader gets fewer, larger messages, so nothing piles up for it."""
        shown: dict[str, str] = {}
        opened_at, checked_at, was_private = seq, time.monotonic(), self._run.private
        while not live.failed:
            if live.timeline.private > was_private or time.monotonic() - checked_at > RECHECK_SECONDS:
                was_private, checked_at = live.timeline.private, time.monotonic()
                await db.call(self._authorise)
                continue
            changed, summary = live.changed, live.summary.get(self._reader.is_admin, {})
            finished = live.finished and bool(summary)
            parts = {"drafts": live.drafts_html} | (summary if live.summary_seq >= opened_at else {})
            swaps = [html for name, html in parts.items() if shown.get(name) != html]
            shown |= parts
            if live.timeline.seq > seq:
                swaps.insert(0, live.rows_since(seq))
                seq = live.timeline.seq
            if swaps:
                await self.send("".join(swaps))
            if finished:
                return FINISHED
            await changed.wait()
        return TRY_AGAIN
