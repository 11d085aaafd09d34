"""A probe, as the answer to a request."""

import asyncio
from collections.abc import AsyncIterator

from django.http import StreamingHttpResponse
from django.template.loader import render_to_string

from console.views.models.facts import probe
from runs.kernel.documents.host import Host
from runs.kernel.text import Json

HEARTBEAT_SECONDS = 5
_TONES = {"ok": "good", "warning": "warn", "failed": "bad", "skipped": "quiet"}


def probe_response(host: Host, alias: str, context: Json) -> StreamingHttpResponse:
    """It runs on the event loop, and ends if the reader leaves. `context` is for the result's template."""

    async def pieces() -> AsyncIterator[str]:
        probing = asyncio.create_task(probe(host, alias))
        try:
            while not probing.done():
                yield " "  # A proxy gives up on a response that stays silent for a minute.
                await asyncio.wait([probing], timeout=HEARTBEAT_SECONDS)
        finally:
            probing.cancel()
        report = probing.result()
        checks = [(check, _TONES[check.status]) for check in report.checks]
        yield render_to_string("models/report.html", context | {"report": report, "checks": checks})

    return StreamingHttpResponse(pieces())
