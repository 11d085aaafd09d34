"""Who can sign in. Planter has administrators and tenants' members, so Django's groups and permissions are left out."""

from typing import Any

from django.contrib import admin
from django.contrib.auth.admin import UserAdmin
from django.contrib.auth.forms import UserChangeForm
from django.contrib.auth.models import Group, User
from django.http import HttpRequest

from console.admin.base import Page, actor, shown
from console.views.guarded_form import GuardedForm
from runs.models import AuditEntry
from runs.templatetags.planter import when

admin.site.unregister([Group, User])


class UserForm(GuardedForm, UserChangeForm):  # type: ignore[type-arg]
    pass


@admin.register(User)
class UserPage(Page, UserAdmin):  # type: ignore[type-arg]
    about = "Make a user a member on a tenant's page. You cannot delete, deactivate or demote yourself."
    form = UserForm
    fieldsets = ((None, {"fields": ("username", "password", "is_active", "is_superuser")}),)
    list_display = ("username", "is_active", "administrator", shown("last_login", "last signed in", when))
    list_filter = ()
    search_fields = ("username",)

    @admin.display(boolean=True, ordering="is_superuser")
    def administrator(self, obj: User) -> bool:
        return obj.is_superuser

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        """Nobody can shut themselves out, so one administrator always remains."""
        labels = {"is_superuser": "Administrator"}
        helps = {"is_superuser": "Sees and changes everything.", "is_active": "Can sign in."}
        make = UserAdmin.get_form
        form: Any = make(self, request, obj, change=change, labels=labels, help_texts=helps, **kwargs)
        if obj == request.user:
            form.base_fields["is_active"].disabled = form.base_fields["is_superuser"].disabled = True
        return form

    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return obj != request.user

    def log_addition(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        AuditEntry.note(actor(request), "user.add", obj)

    def log_change(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        """Also called by the page that sets a password."""
        if fields := [field.lower() for each in message for field in each["changed"]["fields"]]:
            role = ("an administrator" if obj.is_superuser else "no administrator") if obj.is_active else "inactive"
            AuditEntry.note(actor(request), "user.change", obj, detail=f"{', '.join(fields)}; now {role}")

    def delete_model(self, request: HttpRequest, obj: User) -> None:
        AuditEntry.note(actor(request), "user.delete", obj)
        obj.delete()
