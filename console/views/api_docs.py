from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.csp import CSP
from django.views.decorators.csp import csp_override


# Swagger UI styles its elements inline, and has its icons inside its stylesheet.
@csp_override(settings.SECURE_CSP | {"style-src": [CSP.SELF, CSP.UNSAFE_INLINE], "img-src": [CSP.SELF, "data:"]})
def api_docs(request: HttpRequest) -> HttpResponse:
    return render(request, "console/api_docs.html")
