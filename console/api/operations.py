"""Routes for whoever keeps Planter running."""

from django.http import HttpResponse
from ninja import Router

from console.api.handler import ApiRequest, json_response
from runs import db
from runs.snapshot import Snapshot

router = Router(tags=["operations"])


@router.get("/health", auth=None)
async def health(request: ApiRequest) -> HttpResponse:
    """Public. 503 if the database does not answer."""
    await db.call(Snapshot.current)
    return json_response({"status": "ok"})
