"""Routes for whoever keeps Planter running."""

from django.http import HttpResponse
from ninja import Router

from console.api.auth import admin
from console.api.handler import ApiRequest, json_response
from console.api.schemas import Health
from runs import db
from runs.config.cache import ConfigCache

router = Router(tags=["operations"])
_TEXT = {"description": "Metrics", "content": {"text/plain": {"schema": {"type": "string"}}}}
_metrics_lane = db.Threads("metrics", threads=1)  # Its own, so that no run waits behind a scrape.


@router.get("/health", auth=None, response=Health)
async def health(request: ApiRequest) -> HttpResponse:
    """Public. 503 if the database does not answer."""
    await db.call(ConfigCache.current)
    return json_response(Health(status="ok"))


@router.get("/metrics", auth=admin, openapi_extra={"responses": {200: _TEXT}})
async def metrics(request: ApiRequest) -> HttpResponse:
    """In Prometheus's text format. All but the `process_` figures are of the whole installation."""
    return await _metrics_lane(_scrape)


def _scrape() -> HttpResponse:
    from console.operations.metrics import scrape

    return scrape()
