"""Who may open a console page."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import urlsplit

from django.contrib.auth.decorators import login_required
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.http import url_has_allowed_host_and_scheme

from runs.models import Tenant

View = Callable[..., HttpResponse]


def page_of_form(request: HttpRequest, otherwise: str = "/") -> str:
    """The address, with its filters, of the page that a form was sent from."""
    page = urlsplit(request.headers.get("referer", ""))._replace(scheme="", netloc="").geturl()
    return page if page.startswith("/") and url_has_allowed_host_and_scheme(page, None) else otherwise


def signed_in(view: View) -> View:
    redirecting = login_required(view)

    @wraps(view)
    def checked(request: HttpRequest, **kwargs: Any) -> HttpResponse:
        if "hx-request" in request.headers and not request.user.is_authenticated:
            return HttpResponse(headers={"HX-Refresh": "true"})  # Not the sign-in page, swapped into a table.
        if request.method == "POST" and not request.user.is_authenticated:
            return redirect_to_login(page_of_form(request))  # Which the browser fills in again.
        return redirecting(request, **kwargs)

    return checked


def administrators_only(view: View) -> View:
    @signed_in
    @wraps(view)
    def checked(request: HttpRequest, **kwargs: Any) -> HttpResponse:
        if not request.user.is_superuser:
            raise PermissionDenied
        return view(request, **kwargs)

    return checked


def tenants_of(request: HttpRequest) -> QuerySet[Tenant]:
    return Tenant.objects.all() if request.user.is_superuser else Tenant.objects.filter(members=request.user.pk)
