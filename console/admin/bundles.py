"""The files of every version of a bundle. Bundles are edited and installed in the console."""

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html_join

from console.admin.base import ReadOnlyPage, block, shown
from runs.models import BundleVersion
from runs.templatetags.planter import when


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
