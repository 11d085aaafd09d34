"""Bundles, their versions and their installs. Files are edited in the console, which checks them as they are typed."""

import json
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.html import format_html_join

from console.admin.base import Page, ReadOnlyPage, actor, block, link, shown
from runs.config import bundles
from runs.kernel.documents.bundle import PARENT
from runs.kernel.documents.parsing import parse_json
from runs.kernel.text import Json
from runs.models import AuditEntry, Bundle, BundleVersion, Install
from runs.templatetags.planter import pretty, when


class BundleForm(forms.ModelForm):  # type: ignore[type-arg]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        current: Any = self.fields["current"]
        current.queryset = BundleVersion.objects.filter(name=self.instance.name).defer("files").order_by("-id")
        current.label_from_instance = lambda v: f"{v.digest[:8]}, by {v.created_by} on {v.created_at:%Y-%m-%d %H:%M}"
        current.label, current.empty_label = "Current version", None


@admin.register(Bundle)
class BundlePage(Page):
    about = "Shipped bundles can be edited, but not deleted."
    form = BundleForm
    fields = ("name", "current", "playground", "shipped", "files")
    readonly_fields = ("name", "shipped", "files")
    refusals_at = "current"
    list_display = ("name", "version", "shipped", "playground", "files")
    search_fields = ("name",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Bundle]:
        return Bundle.objects.select_related("current").defer("current__files")

    def version(self, obj: Bundle) -> str:
        return obj.current.digest[:8]

    def files(self, obj: Bundle) -> str:
        return link(reverse("bundle-edit", args=[obj.name]), "Edit the files")

    def view_on_site(self, obj: Bundle) -> str:
        return reverse("bundle", args=[obj.name])

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        return redirect("bundle-new")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return request.method != "POST"  # For the button alone: "save as new" would make a bundle with no name.

    def has_delete_permission(self, request: HttpRequest, obj: Bundle | None = None) -> bool:
        return not (obj and obj.shipped)

    def save_model(self, request: HttpRequest, obj: Bundle, form: Any, change: bool) -> None:
        if "current" in form.changed_data:
            bundles.store(obj.current.load(), actor(request))
        if "playground" in form.changed_data:
            bundles.set_open_to_visitors(obj, obj.playground, actor(request))

    def delete_model(self, request: HttpRequest, obj: Bundle) -> None:
        for installed in obj.installs.all():
            bundles.uninstall(installed, actor(request))
        AuditEntry.note(actor(request), "bundle.delete", obj)
        obj.delete()


@admin.register(BundleVersion)
class VersionPage(ReadOnlyPage):
    about = "A version never changes, so that each run keeps the files that it started with."
    fields = ("name", "digest", "created_by", "created_at", "contents")
    list_display = ("__str__", "created_by", shown("created_at", "created", when))
    search_fields = ("name", "^digest")

    def get_queryset(self, request: HttpRequest) -> QuerySet[BundleVersion]:
        return BundleVersion.objects.defer("files")

    @admin.display(description="files")
    def contents(self, obj: BundleVersion) -> str:
        return format_html_join("", "<b>{}</b>{}", ((name, block(text)) for name, text in obj.files.items()))


class SettingsField(forms.CharField):
    widget = forms.Textarea({"rows": 6, "class": "code"})

    def prepare_value(self, value: Any) -> str:
        return pretty(value or "")

    def clean(self, value: Any) -> Json:
        try:
            settings = parse_json(super().clean(value) or "{}")
            json.dumps(settings, allow_nan=False, ensure_ascii=False).encode()  # No database stores what this refuses.
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None
        if not isinstance(settings, dict):
            raise forms.ValidationError('Type a JSON object, such as {"language": "Python"}.')
        return settings


class InstallForm(forms.ModelForm):  # type: ignore[type-arg]
    config = SettingsField(
        label="Settings", required=False, help_text="A JSON object, checked against the bundle's config_schema.json."
    )


@admin.register(Install)
class InstallPage(Page):
    form = InstallForm
    fields = ("tenant", "bundle", "config")
    fixed = ("tenant", "bundle")
    refusals_at = "config"
    list_display = ("__str__", "bundle", "tenant")
    list_filter = ("tenant", "bundle")

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name == "bundle":
            kwargs["queryset"] = Bundle.objects.exclude(name=PARENT)
        return super().formfield_for_dbfield(db_field, request, **kwargs)

    def save_model(self, request: HttpRequest, obj: Install, form: Any, change: bool) -> None:
        obj.pk = bundles.install(obj.tenant, obj.bundle_id, form.cleaned_data["config"], actor(request)).pk

    def delete_model(self, request: HttpRequest, obj: Install) -> None:
        bundles.uninstall(obj, actor(request))
