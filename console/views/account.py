"""Signing in, and setting a password."""

from typing import Any

from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm, SetPasswordForm
from django.contrib.auth.views import LoginView
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET

from console.views import sign_in_links
from console.views.base import signed_in
from console.views.errors import problem
from runs import budgets
from runs.access import address_of_request
from runs.kernel.text import digest
from runs.models import SignInTries

# Failed tries in an hour. The last, for one name from everywhere, is high so that a stranger cannot easily lock it.
MOST_PER_NAME_AND_ADDRESS, MOST_PER_ADDRESS, MOST_PER_NAME = 10, 50, 200
_BY_LINK = "signed_in_by_link"


class SignInForm(AuthenticationForm):
    def clean(self) -> dict[str, Any]:
        """A try is counted before the password is checked, so that many at once cannot pass the limit."""
        assert self.request
        name, address = digest(self.cleaned_data.get("username")), address_of_request(self.request)
        limits = {address: MOST_PER_ADDRESS, f"{name}:{address}": MOST_PER_NAME_AND_ADDRESS, name: MOST_PER_NAME}
        taken = []
        for who, most in limits.items():
            if (key := SignInTries.take(who, most)) is None:
                message = f"Too many failed sign-ins. Try again at {budgets.span('hour')[1]:%H:%M} UTC."
                raise ValidationError(message, code="throttled")
            taken.append(key)
        cleaned = super().clean()
        for key in taken:
            SignInTries.give_back(key)
        return cleaned


class SignIn(LoginView):
    form_class = SignInForm

    def form_invalid(self, form: AuthenticationForm) -> HttpResponse:
        response = super().form_invalid(form)
        if form.has_error("__all__", "throttled"):
            response.status_code = 429
        return response


@require_GET
def sign_in_by_link(request: HttpRequest, user_id: int, token: str) -> HttpResponse:
    if user := sign_in_links.user_of_link(user_id, token):
        login(request, user)
        request.session[_BY_LINK] = True
        # An administrator can print another link. A member who signed out with no password would be locked out.
        return redirect("overview" if user.is_superuser else "password")
    if request.user.pk == user_id:
        return redirect("overview")
    message = "It has been used or replaced, or is over a day old. Ask an administrator for another."
    return problem(request, 403, f"{message} On the server, planter signin prints one.", "This link no longer works")


@signed_in
def password(request: HttpRequest) -> HttpResponse:
    user: Any = request.user
    # Whoever came by a link may have forgotten the old one.
    asks_for_old = user.has_usable_password() and not request.session.get(_BY_LINK)
    form = (PasswordChangeForm if asks_for_old else SetPasswordForm)(user, request.POST or None)
    if not form.is_valid():
        return render(request, "registration/password.html", {"form": form})
    update_session_auth_hash(request, form.save())
    request.session.pop(_BY_LINK, None)
    messages.success(request, "Your password is saved.")
    return redirect("overview")
