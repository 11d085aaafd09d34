"""The `limits` table of a manifest or host document, checked and described from the catalog."""

from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator, WithJsonSchema

from runs.kernel.documents.parsing import Fault
from runs.kernel.limits.catalog import CATALOG
from runs.kernel.text import Json, suggestion


def _check(table: Any, *, host: bool) -> Any:
    if not isinstance(table, dict):
        return table
    for name, value in table.items():
        if name not in CATALOG:
            raise Fault([name], "unknown limit" + suggestion(name, CATALOG))
        if CATALOG[name].scope == "host_only" and not host:
            raise Fault([name], "can be set only in the host policy")
        if problem := CATALOG[name].problem_with(value):
            raise Fault([name], problem)
    return table


def _schema(*, host: bool) -> Json:
    properties = {
        name: {"type": "integer", "minimum": limit.minimum, "maximum": limit.maximum, "description": limit.meaning}
        for name, limit in CATALOG.items()
        if host or limit.scope != "host_only"
    }
    return {"type": "object", "properties": properties, "additionalProperties": False}


Requests = Annotated[dict[str, int], BeforeValidator(partial(_check, host=False)), WithJsonSchema(_schema(host=False))]
Ceilings = Annotated[dict[str, int], BeforeValidator(partial(_check, host=True)), WithJsonSchema(_schema(host=True))]
