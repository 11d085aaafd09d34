"""Who may open a console page."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from runs.models import Tenant

View = Callable[..., HttpResponse]


def signed_in(view: View) -> View:
    redirecting = login_required(view)

    @wraps(view)
    def checked(request: HttpRequest, **kwargs: Any) -> HttpResponse:
        if "hx-request" in request.headers and not request.user.is_authenticated:
            return HttpResponse(headers={"HX-Refresh": "true"})  # Not the sign-in page, swapped into a table.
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
