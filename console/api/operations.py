"""Routes for whoever keeps Planter running."""

from typing import TypedDict

from django.http import HttpResponse
from ninja import Router

from console.api.auth import admin
from console.api.handler import ApiRequest, json_response
from console.api.schemas import Health
from console.spend import report, sheet
from runs import db
from runs.config.cache import ConfigCache
from runs.kernel.errors import Refusal
lazy from console.operations.metrics import scrape

router = Router(tags=["operations"])
_TEXT = {"description": "Metrics", "content": {"text/plain": {"schema": {"type": "string"}}}}
_CSV = {"content": {"text/csv": {"schema": {"type": "string"}}}}
_SPEND_PARAMETERS = [
    {"name": name, "in": "query", "description": field.help_text, "schema": {"type": "string"}}
    for name, field in report.Query().fields.items()
]
# Their own, so that no run waits behind a scrape or a report.
_metrics_lane = db.Threads("metrics", threads=1)
_spend_lane = db.Threads("spend", threads=1)


SpendReport = TypedDict(
    "SpendReport", {"from": str, "to": str, "total": report.SpendAmounts, "spend": list[report.SpendRow]}
)


@router.get("/health", auth=None, response=Health)
async def health(request: ApiRequest) -> HttpResponse:
    """Public. 503 if the database does not answer."""
    await db.call(ConfigCache.current)
    return json_response(Health(status="ok"))


@router.get("/metrics", auth=admin, openapi_extra={"responses": {200: _TEXT}})
async def metrics(request: ApiRequest) -> HttpResponse:
    """In Prometheus's text format. All but the `process_` figures are of the whole installation."""
    return await _metrics_lane(lambda: scrape())  # So that its library loads off the event loop.


@router.get(
    "/spend",
    auth=admin,
    response=SpendReport,
    openapi_extra={"parameters": _SPEND_PARAMETERS, "responses": {200: _CSV}},
)
async def spend(request: ApiRequest) -> HttpResponse:
    """A row for each day, tenant, bundle and model. It is CSV with `format=csv` or `Accept: text/csv`."""
    query = report.Query(request.GET)
    if fault := query.first_fault():
        raise Refusal("request/invalid", fault)
    accepted = request.get_preferred_type(["application/json", "text/csv"])
    is_csv = query.cleaned_data["format"] == "csv" or (not query.cleaned_data["format"] and accepted == "text/csv")
    return await _spend_lane(sheet.download if is_csv else _spend_as_json, query)


def _spend_as_json(query: report.Query) -> HttpResponse:
    rows = report.rows(query)
    days = {"from": query.first.isoformat(), "to": query.last.isoformat()}
    return json_response(days | {"total": report.total_of(rows), "spend": rows})
