"""A secret that the next page shows, once. It crosses the redirect in an encrypted cookie, and is stored nowhere."""

import base64
import json

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.utils.crypto import salted_hmac

from runs.kernel.text import Json

COOKIE = "planter_shown_once"
LIFE_SECONDS = 120


def redirect_with_secret(request: HttpRequest, path: str, what: str, secret: str) -> HttpResponse:
    response = HttpResponseRedirect(path)
    sealed = _cipher(request).encrypt(json.dumps({"what": what, "secret": secret}).encode()).decode()
    secure = settings.SESSION_COOKIE_SECURE
    response.set_cookie(COOKIE, sealed, LIFE_SECONDS, path=path, secure=secure, httponly=True, samesite="Strict")
    return response


def render_with_secret(request: HttpRequest, template: str, context: Json, status: int = 200) -> HttpResponse:
    """The template gets `shown_once`, with `what` and `secret`, if there is one."""
    try:
        shown_once = json.loads(_cipher(request).decrypt(request.COOKIES[COOKIE], LIFE_SECONDS))
    except KeyError, ValueError, InvalidToken:
        return render(request, template, context, status=status)
    response = render(request, template, context | {"shown_once": shown_once}, status=status)
    response.delete_cookie(COOKIE, request.path)
    return response


def _cipher(request: HttpRequest) -> Fernet:
    """For this sign-in alone."""
    key = salted_hmac("planter.shown_once", request.session.session_key or "", algorithm="sha256").digest()
    return Fernet(base64.urlsafe_b64encode(key))
