"""A watcher's news for one caller, for as long as they may see it."""

from collections.abc import AsyncGenerator

from runs import db
from runs.access import Caller
from runs.kernel.events import Event
from runs.watchers import Item, Watcher

_MAY_TURN_PRIVATE = frozenset({"run_started", "plan", "agent_spawned"})


async def follow(
    caller: Caller, watcher: Watcher, until_idle: bool = False, until_run: str = ""
) -> AsyncGenerator[tuple[list[Item], bool]]:
    """Yields each piece of news, which may be empty, and whether it is the last.

    It ends with the run `until_run`; with `until_idle`, once no run is live and all is read; and in any case
    rather than show someone else's run that has turned private.
    """
    while True:
        items = await watcher.read()
        for index, item in enumerate(items):
            if not isinstance(item, Event):
                continue
            if _turns_private(item) and not await db.read_patiently(caller.runs().filter(id=item.run_id).exists):
                yield items[:index], True
                return
            if item.kind == "run_stopped" and item.run_id == until_run:
                yield items[: index + 1], True
                return
            if item.kind == "run_stopped" and until_idle:
                watcher.nudge()
        is_last = watcher.idle and (until_idle or bool(until_run))
        yield items, is_last
        if is_last:
            return


def _turns_private(event: Event) -> bool:
    return event.kind in _MAY_TURN_PRIVATE and '"private":true' in event.payload
