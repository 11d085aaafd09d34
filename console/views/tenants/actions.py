"""What the forms and buttons of a tenant's page do. One that returns a `Secret` has it shown, once."""

from collections.abc import Callable
from typing import Any, NamedTuple

from django.contrib import messages
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpRequest

from console.views import sign_in_links
from console.views.tenants import forms
from runs.config import policy, tenants
from runs.kernel.errors import Refusal
from runs.kernel.terms.terms import Audience
from runs.models import ApiKey, AuditEntry, Tenant, Workspace


class Secret(NamedTuple):
    what: str
    secret: str


def unpriced_models(tenant: Tenant) -> list[str]:
    """Those on which the tenant's runs fail, because its budget cannot count them."""
    if tenant.daily_microusd is None and tenant.monthly_microusd is None:
        return []
    models = Audience(tenant.id).models(policy.host_in_force())
    return [alias for alias, model in models.items() if not model.reservation_tariff]


def _by(request: HttpRequest) -> str:
    return request.user.get_username()


def _set_budgets(request: HttpRequest, tenant: Tenant, form: forms.BudgetForm) -> None:
    values = form.cleaned_data
    tenants.set_budgets(tenant, values["daily_microusd"], values["monthly_microusd"], _by(request))
    level = messages.WARNING if unpriced_models(tenant) else messages.SUCCESS
    messages.add_message(request, level, "The budgets are saved. They hold from the next model call of every run.")


@transaction.atomic
def _add_member(request: HttpRequest, tenant: Tenant, form: forms.MemberForm) -> Secret | None:
    name = form.cleaned_data["username"]
    user = User.objects.filter(username=name).first() or User.objects.create_user(name)
    if not user.is_active:
        raise Refusal("request/invalid", f"{user} may not sign in. Make them active under Admin, Users, first.")
    if tenant.members.contains(user):
        raise Refusal("request/exists", f"{user} is a member already.", 409)
    tenants.set_member(tenant, user, True, _by(request))
    if not user.has_usable_password():
        return _issue_link(request, user, tenant)
    messages.success(request, f"{user} is now a member, and signs in with the password that they have.")
    return None


def _issue_key(request: HttpRequest, tenant: Tenant, form: forms.KeyForm) -> Secret:
    key = tenants.issue_key(tenant, _by(request), form.cleaned_data["label"])
    return Secret("The new API key. Copy it now: it is not shown again.", key)


def _add_workspace(request: HttpRequest, tenant: Tenant, form: forms.NewWorkspaceForm) -> None:
    workspace = form.fill(Workspace(tenant=tenant, name=form.cleaned_data["name"]))
    tenants.check_workspace(workspace)
    tenants.add_workspace(workspace, _by(request))
    messages.success(request, f"The workspace {workspace} is added.")


def _issue_link(request: HttpRequest, user: User, tenant: Tenant) -> Secret:
    AuditEntry.note(_by(request), sign_in_links.ISSUED, user, tenant.id)
    what = f"A sign-in link for {user}, who will be asked for a password. It works once, within a day."
    return Secret(what, request.build_absolute_uri(sign_in_links.sign_in_path(user)))


def _remove_member(request: HttpRequest, user: User, tenant: Tenant) -> None:
    tenants.set_member(tenant, user, False, _by(request))
    messages.success(request, f"{user} is no longer a member.")


def _revoke_key(request: HttpRequest, key: ApiKey, tenant: Tenant) -> None:
    tenants.revoke_key(key, _by(request))
    messages.success(request, f"The {key} is revoked.")


def _remove_workspace(request: HttpRequest, workspace: Workspace, tenant: Tenant) -> None:
    tenants.remove_workspace(workspace, _by(request))
    messages.success(request, f"The workspace {workspace} is removed.")


def _fetch_workspace(request: HttpRequest, workspace: Workspace, tenant: Tenant) -> None:
    tenants.check_workspace(workspace)
    messages.success(request, f"{workspace} has been fetched again.")


FORMS: dict[str, tuple[type[forms.TenantForm], Callable[[HttpRequest, Tenant, Any], Secret | None]]] = {
    "budgets": (forms.BudgetForm, _set_budgets),
    "member": (forms.MemberForm, _add_member),
    "key": (forms.KeyForm, _issue_key),
    "workspace": (forms.NewWorkspaceForm, _add_workspace),
}
# Each stands beside a row of the tenant's relation that is named first.
BUTTONS: dict[str, tuple[str, Callable[[HttpRequest, Any, Tenant], Secret | None]]] = {
    "new-link": ("members", _issue_link),
    "remove-member": ("members", _remove_member),
    "revoke-key": ("keys", _revoke_key),
    "remove-workspace": ("workspaces", _remove_workspace),
    "fetch": ("workspaces", _fetch_workspace),
}
