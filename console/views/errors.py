"""The page that says why a request was refused, or failed."""

from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from runs import db

DATABASE_AWAY = "The database is locked, full or out of reach. Nothing was changed."
TITLES = {
    400: "That request could not be read",
    403: "You cannot do that here",
    404: "There is nothing here",
    409: "Something else came first",
    413: "That is too large",
    429: "Please try again later",
    500: "Something went wrong",
    503: "That cannot be done right now",
}


def problem(request: HttpRequest, status: int, message: str, title: str = "") -> HttpResponse:
    if "hx-request" in request.headers:  # The page's script shows it as a notice.
        return HttpResponse(message, "text/plain; charset=utf-8", status)
    context = {"title": title or TITLES.get(status, "That could not be done"), "message": message}
    try:
        # The navigation needs to know who is signed in, which the database may not be able to say.
        knows_who = status != 500 and message != DATABASE_AWAY and hasattr(request, "user")
        page = render_to_string("problem.html", context, request if knows_who else None)
    except db.UNAVAILABLE:
        page = render_to_string("problem.html", context)
    return HttpResponse(page, status=status)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        return problem(request, 400, "Planter does not answer to this host name. Set PLNT_URL, or PLNT_ALLOWED_HOSTS.")
    return problem(request, 400, "Go back, reload the page, and try again.")


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return problem(request, 403, "This page is for administrators.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return problem(request, 404, "There is no such page. What it showed may have been deleted.")


def server_error(request: HttpRequest) -> HttpResponse:
    return problem(request, 500, "Planter itself failed. Its log has the details.")


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    message = "Nothing was changed. The form is from an earlier sign-in, or another site. Go back, and send it again."
    return problem(request, 403, message, "This form has expired")
