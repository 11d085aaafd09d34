"""The admin site. It stands outside `console.admin`, whose import registers pages with it and so needs it made."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.shortcuts import redirect
from django.urls import include, path

# The index page: each section's models, with what they are for.
SECTIONS = {
    "Policy and people": {
        "HostPolicy": "Every save of the host document, with who and when.",
        "Controls": "Stop all new runs, and bound what visitors use.",
        "User": "Who can sign in, and who administers.",
    },
    "Records": {
        "Run": "Look up or kill a run.",
        "Session": "Conversations, each a series of runs.",
        "Event": "Every stored step.",
        "Receipt": "What each model call reserved and was charged.",
        "Runner": "The processes that host runs.",
        "BundleVersion": "The files of every version of a bundle.",
        "AuditEntry": "Who changed what.",
    },
}


class AdminSite(admin.AdminSite):
    site_header = site_title = "Planter"
    index_title = "Admin"
    enable_nav_sidebar = False
    empty_value_display = "–"

    def has_permission(self, request: HttpRequest) -> bool:
        return request.user.is_active and request.user.is_superuser

    def get_urls(self) -> list[Any]:
        return [path("ceilings/", include("console.admin.ceilings.views")), *super().get_urls()]

    def index(self, request: HttpRequest, extra_context: Any = None) -> Any:
        models = {model["object_name"]: model for app in self.get_app_list(request) for model in app["models"]}
        sections = {
            title: [(models[name], purpose) for name, purpose in purposes.items()]
            for title, purposes in SECTIONS.items()
        }
        return super().index(request, {"sections": sections})

    def app_index(self, request: HttpRequest, app_label: str, extra_context: Any = None) -> Any:
        return redirect("admin:index")

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return redirect("password")
