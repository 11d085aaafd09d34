from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from console.server.middleware import POLICY


def api_docs(request: HttpRequest) -> HttpResponse:
    response = render(request, "console/api_docs.html")
    # Swagger UI styles its elements inline, and has its icons inside its stylesheet.
    relaxed = POLICY.replace("style-src 'self'", "style-src 'self' 'unsafe-inline'")
    response["Content-Security-Policy"] = relaxed.replace("img-src 'self'", "img-src 'self' data:")
    return response
