from functools import cache
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import path
from ninja import NinjaAPI
from ninja.errors import HttpError, ValidationError, ValidationErrorContext
from pydantic import TypeAdapter

from console.api import compare, configuration, operations, sessions, tenants
from console.api.auth import anyone
from console.api.base import StrictParser
from console.api.handler import json_response
from console.api.schemas import Refused
from runs.kernel.documents.parsing import fault_of
from runs.kernel.errors import Refusal
from runs.kernel.text import Json

_COMPONENT = "#/components/schemas/{model}"


class Api(NinjaAPI):
    def validation_error_from_error_contexts(
        self, error_contexts: list[ValidationErrorContext[Any]]
    ) -> ValidationError:
        """Only the first fault, in the words that the documents use."""
        error = error_contexts[0].pydantic_validation_error.errors()[0]
        if error["loc"][:1] == ("body",):  # The name of a route's parameter, which the client never sees.
            error["loc"] = error["loc"][1:]
        fault = fault_of(error)
        return ValidationError([{"message": str(fault) if fault.path else f"The body {fault}."}])


api = Api(
    title="Planter",
    version="1",
    description="Send the admin token or a tenant's key as a bearer token. The gateway's routes are in their "
    "providers' own protocols: POST /v1/chat/completions, /v1/responses and /v1/messages, and GET /v1/models.",
    auth=anyone,
    parser=StrictParser(),
    docs_url=None,
    openapi_url=None,
)
for module in sessions, compare, tenants, configuration, operations:  # A request tries the routes in this order.
    api.add_router("", module.router)


@api.exception_handler(Exception)
def _pass_on(request: HttpRequest, error: Any) -> HttpResponse:
    """The handler renders it, as it does what is raised outside a route."""
    raise error


@api.exception_handler(ValidationError)
def _invalid(request: HttpRequest, invalid: Any) -> HttpResponse:
    raise Refusal("request/invalid", invalid.errors[0]["message"])


@api.exception_handler(HttpError)
def _unparsed(request: HttpRequest, error: Any) -> HttpResponse:
    raise error.__cause__ if isinstance(error.__cause__, Refusal) else Refusal("request/invalid", str(error))


@cache
def _description() -> Json:
    """The routes as ninja describes them, and the one form of error that any of them may answer with."""
    description: Json = api.get_openapi_schema(path_prefix="/v1/")
    refused = TypeAdapter(Refused).json_schema(ref_template=_COMPONENT)
    description["components"]["schemas"] |= refused.pop("$defs") | {"Refused": refused}
    content = {"application/json": {"schema": {"$ref": _COMPONENT.format(model="Refused")}}}
    for methods in description["paths"].values():
        for operation in methods.values():
            operation["responses"]["default"] = {"description": "An error", "content": content}
    return description


urlpatterns = [
    path("v1/openapi.json", lambda request: json_response(_description())),
    path("v1/", api.urls),
]
