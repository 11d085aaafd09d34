"""Changes to tenants, and to their members, keys and workspaces. Each one is audited."""

import hashlib
import secrets

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import Model

from runs import budgets
from runs.kernel.errors import Refusal
from runs.kernel.limits.units import dollars
from runs.kernel.workspace import check_folder, fetch_clone
from runs.models import ApiKey, AuditEntry, Controls, Tenant, Workspace


def key_digest(key: str) -> str:
    """A key is long and random, so a fast hash is enough."""
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def create_tenant(name: str, by: str) -> Tenant:
    tenant = Tenant(id=name)
    _check_fields(tenant)
    _insert(tenant, f"A tenant called {name} exists already.")
    AuditEntry.note(by, "tenant.create", name, name)
    return tenant


@transaction.atomic
def set_budgets(tenant: Tenant, daily: int | None, monthly: int | None, by: str) -> None:
    tenant.daily_microusd, tenant.monthly_microusd = daily, monthly
    tenant.save(update_fields=["daily_microusd", "monthly_microusd"])
    budgets.recount(tenant.id)
    words = [
        f"{'none' if amount is None else dollars(amount)} a {period}"
        for amount, period in ((daily, "day"), (monthly, "month"))
    ]
    AuditEntry.note(by, "tenant.budgets", tenant.id, tenant.id, ", ".join(words))


@transaction.atomic
def set_paused(tenant: Tenant | None, paused: bool, by: str) -> None:
    """With no tenant, for everyone."""
    switch = tenant or Controls.objects.get_or_create(pk=1)[0]
    switch.paused = paused
    switch.save(update_fields=["paused"])
    AuditEntry.note(by, "runs.pause" if paused else "runs.resume", tenant or "all", tenant.id if tenant else None)


@transaction.atomic
def set_member(tenant: Tenant, user: User, is_member: bool, by: str) -> None:
    (tenant.members.add if is_member else tenant.members.remove)(user)
    AuditEntry.note(by, "tenant.add_member" if is_member else "tenant.remove_member", user, tenant.id)


@transaction.atomic
def issue_key(tenant: Tenant, by: str, name: str = "") -> str:
    """The key, which cannot be had again."""
    key = f"plnt_{secrets.token_urlsafe(32)}"
    stored = ApiKey.objects.create(tenant=tenant, name=name, prefix=key[:11], digest=key_digest(key))
    AuditEntry.note(by, "key.issue", stored, tenant.id)
    return key


@transaction.atomic
def revoke_key(key: ApiKey, by: str) -> None:
    AuditEntry.note(by, "key.revoke", key, key.tenant_id)
    key.delete()


def check_workspace(workspace: Workspace) -> None:
    """Make its folders absolute, or clone its URL, which takes a while. Touches no table."""
    _check_fields(workspace)
    if bool(workspace.path) == bool(workspace.git):
        raise Refusal("workspace/invalid", "A workspace needs either a path or a git URL.")
    home = settings.PLNT.home
    workspace.mounts = "\n".join(str(check_folder(mount, home)) for mount in workspace.mount_list)
    if workspace.git:
        fetch_clone(workspace.git, home, settings.PLNT.workspace_max_bytes)
    else:
        workspace.path = str(check_folder(workspace.path, home))


def add_workspace(checked: Workspace, by: str) -> None:
    _insert(checked, f"{checked.tenant_id} has a workspace called {checked.name} already.")
    AuditEntry.note(by, "workspace.add", checked.name, checked.tenant_id, checked.shown_location)


@transaction.atomic
def remove_workspace(workspace: Workspace, by: str) -> None:
    AuditEntry.note(by, "workspace.remove", workspace, workspace.tenant_id)
    workspace.delete()


def _check_fields(row: Model) -> None:
    try:
        row.clean_fields(exclude=["tenant"])
    except ValidationError as invalid:
        field, problems = next(iter(invalid.message_dict.items()))
        raise Refusal("request/invalid", f"{field}: {problems[0]}") from None


def _insert(row: Model, if_taken: str) -> None:
    try:
        with transaction.atomic():
            row.save(force_insert=True)
    except IntegrityError:
        raise Refusal("request/exists", if_taken, 409) from None
