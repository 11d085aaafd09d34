"""One click is one action: a form that is sent twice is carried out once, and both get the same reply.

Django masks the CSRF token anew for each page, so the token and the fields together name one filling-in of one form.
A view that has changed something redirects. Any other reply, such as a refusal or a preview, may be asked for again.
"""

import base64
import hashlib
import json
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from cryptography.fernet import Fernet
from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.middleware.csrf import CSRF_TOKEN_LENGTH
from django.urls import reverse
from django.utils import timezone
from django.utils.crypto import salted_hmac

from console.models import Submission
from console.views.errors import DATABASE_AWAY, problem
from runs import db

KEPT_FOR = timedelta(days=1)
PATIENCE_SECONDS = 120  # A form may clone a repository.
POLL_SECONDS = 0.05
DONE_COOKIE = "planter_done"  # Tells the page's script that its draft of the form can go.
_TOKEN = "csrfmiddlewaretoken"


class OnceMiddleware:
    """Outside the session's and the messages' middleware, so that their cookies are part of the reply."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if not _is_a_page_s_form(request):
            return self._get_response(request)
        form = _SentForm(request)
        try:
            earlier_reply = form.claim_or_wait()
        except db.UNAVAILABLE:
            return problem(request, 503, DATABASE_AWAY)
        except TimeoutError:
            return problem(request, 409, "This form was sent before, and is still being carried out.")
        if earlier_reply:
            return earlier_reply
        response = self._get_response(request)
        with suppress(*db.UNAVAILABLE):  # The reply stands. The claim stays too, so a repeat still does nothing.
            if _was_carried_out(response):
                response.set_cookie(DONE_COOKIE, request.POST[_TOKEN][:12], max_age=60, samesite="Lax")
                form.keep(response)
            else:
                form.release()
        return response


def _is_a_page_s_form(request: HttpRequest) -> bool:
    if request.method != "POST" or "hx-request" in request.headers:
        return False
    return settings.CSRF_COOKIE_NAME in request.COOKIES and len(request.POST.get(_TOKEN, "")) == CSRF_TOKEN_LENGTH


def _was_carried_out(response: HttpResponse) -> bool:
    return response.status_code == 302 and not response["Location"].startswith(f"{reverse('sign-in')}?")


def _fingerprint(upload: UploadedFile[Any]) -> str:
    contents = hashlib.sha256(upload.read()).hexdigest()
    upload.seek(0)
    return f"{upload.name}:{contents}"


class _SentForm:
    """Its reply may set a cookie, so it is encrypted with a key that only the same request yields."""

    def __init__(self, request: HttpRequest) -> None:
        uploads = [_fingerprint(upload) for name in request.FILES for upload in request.FILES.getlist(name)]
        browser = request.COOKIES[settings.CSRF_COOKIE_NAME]
        whole = json.dumps([browser, request.get_full_path(), list(request.POST.lists()), uploads])
        secret = salted_hmac("planter.forms", whole, algorithm="sha256").digest()
        self._cipher = Fernet(base64.urlsafe_b64encode(secret))
        self._key = hashlib.sha256(secret).hexdigest()

    def claim_or_wait(self) -> HttpResponse | None:
        """None if this request is the one to carry the form out."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            submission, is_first = Submission.objects.get_or_create(key=self._key)
            if is_first:
                Submission.objects.filter(sent_at__lt=timezone.now() - KEPT_FOR).delete()
                return None
            if submission.reply:
                location, cookies = json.loads(self._cipher.decrypt(submission.reply))
                response = HttpResponseRedirect(location)
                for cookie in cookies:
                    response.cookies.load(cookie)
                return response
            time.sleep(POLL_SECONDS)
        raise TimeoutError

    def keep(self, response: HttpResponse) -> None:
        reply = json.dumps([response["Location"], [cookie.OutputString() for cookie in response.cookies.values()]])
        Submission.objects.filter(key=self._key).update(reply=self._cipher.encrypt(reply.encode()).decode())

    def release(self) -> None:
        Submission.objects.filter(key=self._key).delete()
