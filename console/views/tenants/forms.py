from typing import Any

from django import forms
from django.contrib.auth.models import User
from django.db.models import Q

from console.views.fields import AmountField
from console.views.guarded_form import GuardedForm
from runs.models import Tenant, Workspace


class TenantForm(forms.Form):
    def __init__(self, tenant: Tenant, data: Any = None, **options: Any) -> None:
        super().__init__(data, label_suffix="", **options)


class BudgetForm(GuardedForm, TenantForm):
    daily_microusd = AmountField("dollars", label="Daily budget", required=False)
    monthly_microusd = AmountField("dollars", label="Monthly budget", required=False)

    def __init__(self, tenant: Tenant, data: Any = None) -> None:
        TenantForm.__init__(self, tenant, data, initial=vars(tenant))
        self.audited = Q(action="tenant.budgets", tenant=tenant.id)


class MemberForm(TenantForm):
    username = forms.CharField(label="User name", max_length=150, validators=[User.username_validator])


class KeyForm(TenantForm):
    label = forms.CharField(label="Name of the new key", max_length=64, required=False)


class PlaceForm(forms.Form):
    location = forms.CharField(label="Folder on the server, or git URL", max_length=1000)
    mounts = forms.CharField(
        label="Folders that execute may read, one on each line", required=False, widget=forms.Textarea({"rows": 2})
    )

    def fill(self, workspace: Workspace) -> Workspace:
        """A git URL is shown without its credential, which it keeps unless it is typed anew."""
        workspace.mounts, location = self.cleaned_data["mounts"], self.cleaned_data["location"]
        if location != workspace.shown_location:
            is_url = ":" in location and not location.startswith(("/", "~"))
            workspace.git = location if is_url else ""
            workspace.path = "" if is_url else location
        return workspace


class NewWorkspaceForm(TenantForm, PlaceForm):
    name = forms.CharField(max_length=64)
    field_order = ["name"]


class WorkspaceForm(GuardedForm, PlaceForm):
    def __init__(self, workspace: Workspace, data: Any = None) -> None:
        super().__init__(data, initial={"location": workspace.shown_location, "mounts": workspace.mounts})
        self.audited = Q(action="workspace.change", tenant=workspace.tenant_id, subject=workspace.name)
