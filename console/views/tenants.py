"""Tenants: their members, keys, workspaces and budgets."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from console.views import sign_in_links
from console.views.base import administrators_only
from console.views.fields import AmountField
from runs import budgets as allowances
from runs.access import caller_of
from runs.config import tenants
from runs.kernel.errors import Refusal
from runs.kernel.text import Json
from runs.models import Tenant, Workspace
from runs.timeline.formats import money
from runs.timeline.usage import Gauge


class BudgetForm(forms.Form):
    daily_microusd = AmountField("dollars", label="Daily budget", required=False)
    monthly_microusd = AmountField("dollars", label="Monthly budget", required=False)


class MemberForm(forms.Form):
    username = forms.CharField(label="User name", max_length=150, validators=[User.username_validator])


class KeyForm(forms.Form):
    label = forms.CharField(label="Name of the new key", max_length=64, required=False)


class WorkspaceForm(forms.Form):
    name = forms.CharField(max_length=64)
    location = forms.CharField(label="Folder on the server, or git URL", max_length=1000)
    mounts = forms.CharField(
        label="Folders that execute may read, one on each line", required=False, widget=forms.Textarea({"rows": 1})
    )


@administrators_only
def tenant_list(request: HttpRequest) -> HttpResponse:
    refusal = None
    if request.method == "POST":
        try:
            return redirect(
                "tenant", tenants.create_tenant(request.POST.get("id", "").strip(), caller_of(request).name).id
            )
        except Refusal as error:
            refusal = error
    counts = {f"{name}_count": Count(name, distinct=True) for name in ("members", "installs", "workspaces")}
    context = {"tenants": Tenant.objects.annotate(**counts), "refusal": refusal}
    return render(request, "console/tenants.html", context, status=refusal.status if refusal else 200)


@administrators_only
def tenant_page(request: HttpRequest, name: str) -> HttpResponse:
    tenant = get_object_or_404(Tenant, id=name)
    action = request.POST.get("action", "")
    bound = {
        key: form(request.POST if key == action else None, initial=vars(tenant), label_suffix="")
        for key, (form, _) in _FORMS.items()
    }
    shown_once = None
    if action in _BUTTONS:
        _BUTTONS[action](request, tenant, request.POST.get("id", ""))
        return redirect("tenant", name)
    if action in bound and bound[action].is_valid():
        try:
            shown_once = _FORMS[action][1](request, tenant, bound[action].cleaned_data)
        except Refusal as refusal:
            bound[action].add_error(None, refusal.message)
        else:
            if not shown_once:
                return redirect("tenant", name)
            bound[action] = _FORMS[action][0](label_suffix="")
    context = {"tenant": tenant, "forms": bound, "shown_once": shown_once, "meters": _meters(tenant)}
    return render(request, "console/tenant.html", context)


def _meters(tenant: Tenant) -> list[Gauge]:
    caps = {budget.period: budget for budget in allowances.tenant_budgets(tenant)}
    names: dict[allowances.Period, str] = {"day": "Today", "month": "This month"}
    return [
        Gauge(name, caps[period].counter().used, caps[period].limit, money)
        if period in caps
        else Gauge(name, allowances.SharedBudget(tenant.id, period, "microusd", 0).charged(), None, money)
        for period, name in names.items()
    ]


# What each form does. One that returns something has a secret to show, once.


def _set_budgets(request: HttpRequest, tenant: Tenant, values: Json) -> None:
    tenants.set_budgets(tenant, values["daily_microusd"], values["monthly_microusd"], caller_of(request).name)
    messages.success(request, "The budgets are saved. They hold for runs that start from now on.")


@transaction.atomic
def _add_member(request: HttpRequest, tenant: Tenant, values: Json) -> Json | None:
    known = User.objects.filter(username=values["username"]).first()
    user = known or User.objects.create_user(values["username"])
    tenants.set_member(tenant, user, True, caller_of(request).name)
    if known:
        return None
    return {
        "what": f"A sign-in link for {user}. It works once, within a day.",
        "secret": request.build_absolute_uri(sign_in_links.sign_in_path(user)),
    }


def _issue_key(request: HttpRequest, tenant: Tenant, values: Json) -> Json:
    return {
        "what": "The new API key. It is not shown again.",
        "secret": tenants.issue_key(tenant, caller_of(request).name, values["label"]),
    }


def _add_workspace(request: HttpRequest, tenant: Tenant, values: Json) -> None:
    location = values["location"]
    is_url = ":" in location and not location.startswith(("/", "~"))
    workspace = Workspace(
        tenant=tenant, name=values["name"], mounts=values["mounts"], **{"git" if is_url else "path": location}
    )
    tenants.check_workspace(workspace)
    tenants.add_workspace(workspace, caller_of(request).name)


# What each button beside a row does.


def _row(rows: Any, row_id: str) -> Any:
    return get_object_or_404(rows, id=int(row_id) if row_id.isdecimal() and len(row_id) < 10 else 0)


def _remove_member(request: HttpRequest, tenant: Tenant, row_id: str) -> None:
    tenants.set_member(tenant, _row(tenant.members, row_id), False, caller_of(request).name)


def _revoke_key(request: HttpRequest, tenant: Tenant, row_id: str) -> None:
    tenants.revoke_key(_row(tenant.keys, row_id), caller_of(request).name)


def _remove_workspace(request: HttpRequest, tenant: Tenant, row_id: str) -> None:
    tenants.remove_workspace(_row(tenant.workspaces, row_id), caller_of(request).name)


def _fetch_workspace(request: HttpRequest, tenant: Tenant, row_id: str) -> None:
    tenants.check_workspace(workspace := _row(tenant.workspaces, row_id))
    messages.success(request, f"{workspace} has been fetched again.")


_FORMS: dict[str, tuple[type[forms.Form], Callable[[HttpRequest, Tenant, Json], Json | None]]] = {
    "budgets": (BudgetForm, _set_budgets),
    "member": (MemberForm, _add_member),
    "key": (KeyForm, _issue_key),
    "workspace": (WorkspaceForm, _add_workspace),
}
_BUTTONS = {
    "remove-member": _remove_member,
    "revoke-key": _revoke_key,
    "remove-workspace": _remove_workspace,
    "fetch": _fetch_workspace,
}
