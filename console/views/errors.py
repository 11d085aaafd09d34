"""Error pages. They read no session, since the database may be what has failed."""

from http import HTTPStatus

from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string


def problem(request: HttpRequest, status: int, message: str) -> HttpResponse:
    if "hx-request" in request.headers:  # The page's script shows it as a notice.
        return HttpResponse(message, "text/plain; charset=utf-8", status)
    return HttpResponse(
        render_to_string("problem.html", {"title": HTTPStatus(status).phrase, "message": message}), status=status
    )


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        return problem(request, 400, "Planter does not answer to this host name. Set PLNT_URL, or PLNT_ALLOWED_HOSTS.")
    return problem(request, 400, "The request could not be read.")


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return problem(request, 403, "This page is for administrators.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return problem(request, 404, "There is no such page.")


def server_error(request: HttpRequest) -> HttpResponse:
    return problem(request, 500, "Planter itself failed. Its log has the details.")


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    return problem(request, 403, "This form has expired, or came from another site. Reload the page, and try again.")
