"""Signing in with a one-time link, which is how the first administrator gets in."""

from typing import Any

from django.contrib.auth.models import User
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.db import IntegrityError, transaction

from runs.models import AuditEntry, Tenant

SIGN_IN_LINK = "/sign-in/{user}/{token}/"
ISSUED = "user.link"  # In the audit log.


class _Tokens(PasswordResetTokenGenerator):
    """A link also ends when its user is removed from a tenant, or is given another on a tenant's page."""

    def _make_hash_value(self, user: Any, timestamp: int) -> str:
        memberships = Tenant.members.through.objects.filter(user=user).order_by("id").values_list("id", flat=True)
        last_issued = AuditEntry.objects.filter(action=ISSUED, subject=user.username).values_list("id").first()
        return f"{super()._make_hash_value(user, timestamp)}{user.username}{list(memberships)}{last_issued}"


_tokens = _Tokens()


def first_administrator() -> User:
    """Made, with no password, if there is none."""
    while not (user := User.objects.filter(is_superuser=True, is_active=True).order_by("id").first()):
        name = f"admin{User.objects.count() + 1}" if User.objects.filter(username="admin").exists() else "admin"
        try:
            with transaction.atomic():
                return User.objects.create_superuser(name)
        except IntegrityError:
            if not User.objects.filter(username=name, is_superuser=True, is_active=True).exists():
                raise
    return user


def administrator_without_password() -> User | None:
    user = first_administrator()
    return None if user.has_usable_password() else user


def sign_in_path(user: User) -> str:
    """The token covers the time of the last sign-in, so using it spends it."""
    return SIGN_IN_LINK.format(user=user.pk, token=_tokens.make_token(user))


def user_of_link(user_id: int, token: str) -> User | None:
    user = User.objects.filter(pk=user_id, is_active=True).first()
    return user if user and _tokens.check_token(user, token) else None
