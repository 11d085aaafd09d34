"""Holding a request until its run has ended. It holds no thread, and the run goes on if the client leaves."""

from contextlib import aclosing

from console.api.auth import token_check
from console.api.handler import ApiRequest
from runs import db
from runs.kernel.errors import Refusal
from runs.runner.consumer import runner
from runs.watchers import follow
from runs.web.permit import Permit


async def until_it_has_ended(request: ApiRequest, session_id: str, run_id: str) -> None:
    """Raises `Refusal` if the caller loses the right to see it meanwhile."""
    run = await db.read_patiently(request.auth.run, run_id)
    if not run.is_live:
        return
    with (
        runner().watchers.watch(session_id, run.after_seq) as watcher,
        Permit(token_check(request), watcher.wake, request.snapshot) as permit,
    ):
        async with aclosing(follow(request.auth, watcher, until_run=run_id)) as news:
            async for _ in news:
                if not await permit.holds():
                    raise Refusal("auth/invalid", "The key was revoked while the request waited.", 401)
