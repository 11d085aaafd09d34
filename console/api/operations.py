"""Routes for whoever keeps Planter running."""

from django.http import HttpResponse
from ninja import Router

from console.api.auth import admin
from console.api.handler import ApiRequest, json_response
from runs import db
from runs.config.cache import ConfigCache

router = Router(tags=["operations"])
_metrics_lane = db.Threads("metrics", threads=1)  # Its own, so that no run waits behind a scrape.


@router.get("/health", auth=None)
async def health(request: ApiRequest) -> HttpResponse:
    """Public. 503 if the database does not answer."""
    await db.call(ConfigCache.current)
    return json_response({"status": "ok"})


@router.get("/metrics", auth=admin)
async def metrics(request: ApiRequest) -> HttpResponse:
    """In Prometheus's text format. All but the `process_` figures are of the whole installation."""
    return await _metrics_lane(_scrape)


def _scrape() -> HttpResponse:
    from console.operations.metrics import scrape

    return scrape()
