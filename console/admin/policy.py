"""The pause and the playground's quotas, and the host policy's revisions."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from console.admin.base import Page, ReadOnlyPage, actor, link, shown
from console.admin.ceilings.changes import changes_in, stored_revision
from console.views.fields import AmountField
from console.views.guarded_form import GuardedForm
from runs.config import policy, tenants
from runs.models import AuditEntry, Controls, HostPolicy
from runs.templatetags.planter import when


class ControlsForm(GuardedForm, forms.ModelForm):  # type: ignore[type-arg]
    audited = Q(action__in=["policy.quotas", "runs.pause", "runs.resume"], tenant="")
    playground_daily_tokens = AmountField("count", label="Tokens a day, all visitors", help_text="Such as 500k or 2M.")
    playground_daily_microusd = AmountField(
        "dollars", label="Spend a day, all visitors", help_text="In dollars. A day starts at 00:00 UTC."
    )


@admin.register(Controls)
class ControlsPage(Page):
    form = ControlsForm
    fieldsets = (
        (None, {"fields": ("paused",)}),
        (
            "Playground",
            {
                "description": "These hold for visitors who are not signed in. A quota of 0 allows nothing.",
                "fields": (
                    "playground_open",
                    "playground_repl",
                    "visitor_live_runs",
                    "visitor_hourly_runs",
                    "address_hourly_runs",
                    "playground_daily_tokens",
                    "playground_daily_microusd",
                ),
            },
        ),
    )

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Controls | None = None) -> bool:
        return False

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect("admin:runs_controls_change", 1)

    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> Controls:
        if request.method == "POST":  # In the admin's transaction, so that no other save comes between.
            Controls.objects.select_for_update().first()
        return Controls.current()

    def response_change(self, request: HttpRequest, obj: Controls) -> HttpResponse:
        self.message_user(request, "Saved. This holds for runs that start from now on.")
        return self.changelist_view(request)

    def save_model(self, request: HttpRequest, obj: Controls, form: Any, change: bool) -> None:
        obj.save()
        if "paused" in form.changed_data:
            tenants.set_paused(None, obj.paused, actor(request))
        if quotas := [form[name] for name in form.changed_data if name != "paused"]:
            words = (f"{each.label}: {each.field.prepare_value(form.cleaned_data[each.name])}" for each in quotas)
            AuditEntry.note(actor(request), "policy.quotas", "playground", detail="; ".join(words))


@admin.register(HostPolicy)
class RevisionPage(ReadOnlyPage):
    about = "The newest revision is in force. Restoring an older one shows its effect first, and saves it as a new one."
    list_display = (shown("number", "revision", "Revision {}".format), "saved_by", "saved", "note", "restore")
    search_fields = ("saved_by", "note")
    saved = shown("saved_at", "saved", when)

    def get_queryset(self, request: HttpRequest) -> QuerySet[HostPolicy]:
        return HostPolicy.objects.defer("document")

    def restore(self, obj: HostPolicy) -> str:
        return link(reverse("admin:restore", args=[obj.number]), "Restore…")

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        revision = stored_revision(object_id)
        context = {
            "revision": revision,
            "changes": changes_in(revision),
            "document": policy.export(revision),
            "in_force": revision.number == policy.revision().number,
        }
        return render(request, "admin/ceilings/revision.html", context)
