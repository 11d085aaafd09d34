"""The doctors' checks, as lines on a terminal."""

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any

from django.core.management.color import Style

from console.management.progress import printable
from runs.kernel.probe import Check
from runs.kernel.providers import close_connections

_WIDEST_NAME = 28
_ROLES = {"ok": "SUCCESS", "warning": "WARNING", "failed": "ERROR", "skipped": "HTTP_SUCCESS"}


def on_one_line(text: str) -> str:
    """A server's words can neither control the terminal, nor pass for another check."""
    return printable(" ".join(text.split()))


def lines_of(checks: list[Check], style: Style) -> str:
    width = min(max(len(check.name) for check in checks), _WIDEST_NAME)
    lines = []
    for check in checks:
        status = getattr(style, _ROLES[check.status])(f"{check.status:<7}")
        lines.append(f"{status}  {on_one_line(check.name):<{width}}  {on_one_line(check.detail)}")
        if check.hint:
            lines.append(f"{'':<{width + 11}}{on_one_line(check.hint)}")
    return "\n".join(lines)


def side_by_side[T](jobs: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    async def gather() -> list[T]:
        try:
            return await asyncio.gather(*jobs)
        finally:
            await close_connections()

    return asyncio.run(gather())
