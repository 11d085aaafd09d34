from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import path
from ninja import NinjaAPI
from ninja.errors import HttpError, ValidationError

from console.api import configuration, operations, sessions
from console.api.auth import anyone
from console.api.base import StrictParser
from console.api.handler import error_response
from runs.kernel.documents.parsing import fault_of
from runs.kernel.errors import Refusal


class Api(NinjaAPI):
    def get_root_path(self, path_params: object) -> str:
        """ninja would look this up among the pages' URLs."""
        return "/v1/"


api = Api(
    title="Planter",
    version="1",
    description="Send the admin token or a tenant's key as a bearer token. Errors are `{error: {code, message}}`.",
    auth=anyone,
    parser=StrictParser(),
    docs_url=None,
)
for module in operations, configuration, sessions:
    api.add_router("", module.router)


def _invalid(request: HttpRequest, invalid: Any) -> HttpResponse:
    raise Refusal("request/invalid", invalid.errors[0]["message"])


def _first_fault(contexts: list[Any]) -> ValidationError:
    context = contexts[0]
    error = context.pydantic_validation_error.errors()[0]
    # ninja nests a body under the name of its parameter, which the client never sees.
    fault = fault_of(error | {"loc": error["loc"][context.model.__ninja_param_source__ == "body" :]})
    return ValidationError([{"message": str(fault) if fault.path else f"The body {fault}."}])


def _unparsed(request: HttpRequest, error: Any) -> HttpResponse:
    cause = error.__cause__
    return error_response(cause if isinstance(cause, Refusal) else Refusal("request/invalid", str(error)))


def _pass_on(request: HttpRequest, error: Any) -> HttpResponse:
    """The handler renders it, as it does what is raised outside a route."""
    raise error


api.validation_error_from_error_contexts = _first_fault  # type: ignore[method-assign, assignment]
api.add_exception_handler(ValidationError, _invalid)
api.add_exception_handler(HttpError, _unparsed)
api.add_exception_handler(Exception, _pass_on)

urlpatterns = [path("v1/", api.urls)]
