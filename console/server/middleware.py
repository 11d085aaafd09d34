"""What holds for every page."""

from collections.abc import Callable

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.utils.cache import add_never_cache_headers

from console.views.errors import DATABASE_AWAY, problem
from runs import db
from runs.kernel.errors import Refusal

_MOST_BYTES = settings.DATA_UPLOAD_MAX_MEMORY_SIZE


class PageMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if "%00" in request.get_full_path():  # No name has one, and PostgreSQL would fail on the query.
            response = problem(request, 400, "The address holds a NUL character.")
        elif (length := request.META.get("CONTENT_LENGTH", "")).isdecimal() and int(length) > _MOST_BYTES:
            # Django would let an upload through, less whatever files the server cut off.
            response = problem(request, 413, "The request is larger than 8 MB.")
        else:
            response = self._get_response(request)
        add_never_cache_headers(response)
        return response

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, db.UNAVAILABLE):
            return problem(request, 503, DATABASE_AWAY)
        if not isinstance(error, Refusal):
            return None
        is_page_view = request.method == "GET" and "hx-request" not in request.headers
        if (
            error.status == 404
            and is_page_view
            and request.path.startswith("/runs/")
            and not request.user.is_authenticated
        ):
            return redirect_to_login(request.get_full_path())
        return problem(request, error.status, error.message)
