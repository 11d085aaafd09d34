"""A restore must not let back in whoever has been shut out since the backup was made."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from django.contrib.auth.models import User
from django.contrib.sessions.models import Session as SignIn
from django.db import DatabaseError, connection, transaction

from console.operations.migrate import has_database
from runs.access import OPERATOR
from runs.config import tenants
from runs.models import ApiKey, AuditEntry, Tenant


@dataclass(frozen=True)
class Rights:
    """Who may get in. It reads only columns that every release has."""

    audit: set[tuple[int, datetime]]
    keys: set[str]
    members: set[tuple[str, int]]
    passwords: dict[int, str]  # Of the active users, hashed.
    administrators: set[int]
    sign_ins: set[str]


def present_rights() -> Rights | None:
    """None if there is no database, or it is too damaged to tell."""
    rights = None
    with suppress(DatabaseError):
        if has_database():
            rights = Rights(
                audit=set(AuditEntry.objects.values_list("id", "at")),
                keys=set(ApiKey.objects.values_list("digest", flat=True)),
                members=set(Tenant.members.through.objects.values_list("tenant", "user")),
                passwords=dict(User.objects.filter(is_active=True).values_list("id", "password")),
                administrators=set(User.objects.filter(is_superuser=True).values_list("id", flat=True)),
                sign_ins=set(SignIn.objects.values_list("session_key", flat=True)),
            )
    connection.close()
    return rights


@transaction.atomic
def narrow_to(later: Rights | None) -> bool:
    """Withdraw from the restored data what `later` lacks. False, with nothing done, unless `later` grew out of it."""
    if later is None or AuditEntry.objects.values_list("id", "at").first() not in later.audit:
        return False
    for key in ApiKey.objects.all():
        if key.digest not in later.keys:
            tenants.revoke_key(key, OPERATOR.name)
    for user in User.objects.all():
        _narrow_user(user, later)
    for cookie in set(SignIn.objects.values_list("session_key", flat=True)) - later.sign_ins:
        SignIn.objects.filter(session_key=cookie).delete()
    return True


def _narrow_user(user: User, later: Rights) -> None:
    for tenant in Tenant.objects.filter(members=user):
        if (tenant.id, user.pk) not in later.members:
            tenants.set_member(tenant, user, False, OPERATOR.name)
    if user.pk in later.passwords:
        user.password = later.passwords[user.pk]
    else:
        user.is_active = False
    if user.pk not in later.administrators:
        user.is_superuser = False
        user.is_staff = False
    user.save()
