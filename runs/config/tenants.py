"""Changes to tenants, and to their members, keys and workspaces. Each one is audited."""

import copy
import hashlib
import secrets

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import Model

from runs.config import policy
from runs.kernel.documents.host import parse_host
from runs.kernel.errors import Refusal
from runs.kernel.limits.units import dollars
from runs.kernel.workspace import check_folder, fetch_clone
from runs.models import ApiKey, AuditEntry, Controls, Session, Tenant, Workspace


def key_digest(key: str) -> str:
    """A key is long and random, so a fast hash is enough."""
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


@transaction.atomic
def create_tenant(name: str, by: str) -> Tenant:
    tenant = Tenant(id=name)
    _check_fields(tenant)
    _insert(tenant, f"A tenant called {name} exists already.")
    AuditEntry.note(by, "tenant.create", name, name)
    if AuditEntry.objects.filter(action="tenant.delete", subject=name).exists():
        _withdraw_grants(name, by)  # An older host document may have brought the former tenant's back.
    return tenant


@transaction.atomic
def delete_tenant(tenant: Tenant, by: str) -> None:
    """With all that it was given, so that a later tenant of the same name starts with nothing."""
    if tenant.runs.exists():
        raise Refusal("tenant/has_runs", f"{tenant} has runs, so it cannot be deleted. Pause it instead.", 409)
    AuditEntry.note(by, "tenant.delete", tenant.id, tenant.id, "with its keys, workspaces, installs and grants")
    _withdraw_grants(tenant.id, by)
    Session.objects.filter(tenant=tenant).delete()
    tenant.delete()


def _withdraw_grants(name: str, by: str) -> None:
    """Take the name out of every `tenants` list of the host document. A list that is left empty means nobody."""
    latest = policy.revision()
    document = copy.deepcopy(policy.export(latest))
    entries = [*document["install"].values(), *document.get("notify", {}).values()]
    granting = [entry for entry in entries if name in (entry.get("tenants") or ())]
    for entry in granting:
        entry["tenants"] = [tenant for tenant in entry["tenants"] if tenant != name]
    if granting:
        policy.save(parse_host(document), by, based_on=latest.number, note=f"Withdrew what the deleted {name} had")


@transaction.atomic
def set_budgets(tenant: Tenant, daily: int | None, monthly: int | None, by: str) -> None:
    tenant.daily_microusd, tenant.monthly_microusd = daily, monthly
    tenant.save(update_fields=["daily_microusd", "monthly_microusd"])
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
def set_gateway(tenant: Tenant, is_on: bool, by: str) -> None:
    tenant.gateway = is_on
    tenant.save(update_fields=["gateway"])
    AuditEntry.note(by, "gateway.on" if is_on else "gateway.off", tenant.id, tenant.id)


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
    whose = f"{checked.tenant_id} has" if checked.tenant_id else "There is"
    _insert(checked, f"{whose} a workspace called {checked.name} already.")
    AuditEntry.note(by, "workspace.add", checked.name, checked.tenant_id, checked.shown_location)


@transaction.atomic
def change_workspace(checked: Workspace, by: str) -> None:
    checked.save()
    AuditEntry.note(by, "workspace.change", checked.name, checked.tenant_id, checked.shown_location)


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
