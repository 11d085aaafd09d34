"""Tenants, with their keys and workspaces."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from console.admin.base import Page, actor, shown
from console.views.fields import AmountField
from runs import budgets
from runs.config import tenants
from runs.kernel.limits.units import dollars
from runs.kernel.workspace import public_url
from runs.models import ApiKey, AuditEntry, Tenant, Workspace
from runs.templatetags.planter import when

BUDGETS = ("daily_microusd", "monthly_microusd")
_BUDGET_HELP = "In dollars, such as $5. Leave it empty for no budget."


class TenantForm(forms.ModelForm):  # type: ignore[type-arg]
    daily_microusd = AmountField("dollars", label="Daily budget", required=False, help_text=_BUDGET_HELP)
    monthly_microusd = AmountField("dollars", label="Monthly budget", required=False, help_text=_BUDGET_HELP)

    class Meta:
        labels = {"id": "Name"}
        help_texts = {"members": "They see this tenant's runs, and start runs with its models and workspaces."}
        widgets = {"members": forms.CheckboxSelectMultiple}


@admin.register(Tenant)
class TenantPage(Page):
    about = "A tenant that has runs cannot be deleted. Pause it instead."
    form = TenantForm
    fields = ("id", "members", "paused", *BUDGETS)
    fixed = ("id",)
    search_fields = ("id",)
    list_display = (
        shown("id", "name", str),
        shown("paused", "new runs", lambda paused: "paused" if paused else "allowed"),
        shown("daily_microusd", "daily budget", dollars),
        shown("monthly_microusd", "monthly budget", dollars),
        shown("created_at", "created", when),
    )

    def view_on_site(self, obj: Tenant) -> str:
        return reverse("tenant", args=[obj.id])

    def has_delete_permission(self, request: HttpRequest, obj: Tenant | None = None) -> bool:
        return not (obj and obj.runs.exists())

    def save_model(self, request: HttpRequest, obj: Tenant, form: Any, change: bool) -> None:
        if not change:
            tenants.create_tenant(obj.id, actor(request))
        if "paused" in form.changed_data:
            tenants.set_paused(obj, obj.paused, actor(request))
        if set(BUDGETS) & set(form.changed_data):
            tenants.set_budgets(obj, obj.daily_microusd, obj.monthly_microusd, actor(request))

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        before, after = set(form.instance.members.all()), set(form.cleaned_data["members"])
        for user in before ^ after:
            tenants.set_member(form.instance, user, user in after, actor(request))

    def delete_model(self, request: HttpRequest, obj: Tenant) -> None:
        AuditEntry.note(actor(request), "tenant.delete", obj.id, obj.id, "with its keys, workspaces and installs")
        budgets.recount(obj.id)
        obj.delete()


@admin.register(ApiKey)
class KeyPage(Page):
    about = "A key is shown once, when it is issued. Deleting a key revokes it at once."
    list_display = ("prefix", "name", "tenant", shown("created_at", "issued", when))
    list_filter = ("tenant",)
    search_fields = ("name", "prefix")

    def get_fields(self, request: HttpRequest, obj: ApiKey | None = None) -> Any:
        return ("tenant", "name", *(("prefix", "created_at") if obj else ()))

    def has_change_permission(self, request: HttpRequest, obj: ApiKey | None = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: ApiKey, form: Any, change: bool) -> None:
        vars(request)["issued_key"] = key = tenants.issue_key(obj.tenant, actor(request), obj.name)
        obj.pk = ApiKey.objects.get(digest=tenants.key_digest(key)).pk

    def response_add(self, request: HttpRequest, obj: ApiKey, post_url_continue: str | None = None) -> HttpResponse:
        # Not in a message, which would pass through a cookie.
        return render(request, "admin/issued_key.html", {"key": vars(request)["issued_key"], "tenant": obj.tenant})

    def delete_model(self, request: HttpRequest, obj: ApiKey) -> None:
        tenants.revoke_key(obj, actor(request))


class WorkspaceForm(forms.ModelForm):  # type: ignore[type-arg]
    class Meta:
        help_texts = {"git": "In place of a folder. It is cloned when you save. A credential in it is kept, unseen."}
        widgets = {"mounts": forms.Textarea({"rows": 3})}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["git"] = public_url(self.instance.git)

    def clean_git(self) -> Any:
        return self.cleaned_data["git"] if "git" in self.changed_data else self.instance.git


@admin.register(Workspace)
class WorkspacePage(Page):
    form = WorkspaceForm
    fields = ("tenant", "name", "path", "git", "mounts")
    fixed = ("tenant", "name")
    list_display = ("name", "tenant", "location")
    list_filter = ("tenant",)
    search_fields = ("name", "path")

    def location(self, obj: Workspace) -> str:
        return obj.shown_location

    def handle_form(
        self, request: HttpRequest, object_id: str | None = None, form_url: str = "", extra_context: Any = None
    ) -> Any:
        """Outside the stock transaction, which would hold SQLite's write lock, and so every run, during a clone."""
        return self._changeform_view(request, object_id, form_url, extra_context)  # type: ignore[attr-defined]

    def save_model(self, request: HttpRequest, obj: Workspace, form: Any, change: bool) -> None:
        tenants.check_workspace(obj)
        with transaction.atomic():
            if change:
                obj.save()
                AuditEntry.note(actor(request), "workspace.change", obj, obj.tenant_id, obj.shown_location)
            else:
                tenants.add_workspace(obj, actor(request))

    def delete_model(self, request: HttpRequest, obj: Workspace) -> None:
        tenants.remove_workspace(obj, actor(request))
