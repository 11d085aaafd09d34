"""What the admin's pages share."""

from functools import cached_property
from typing import Any

from django.contrib import admin
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html

from runs.templatetags import planter as filters

MOST_COUNTED = 10_000
MOST_SHOWN_CHARACTERS = 100_000


def actor(request: HttpRequest) -> str:
    return request.user.get_username()


def link(url: str, label: object) -> str:
    return format_html('<a href="{}">{}</a>', url, label)


def block(value: object) -> str:
    text = filters.pretty(value)
    if len(text) > MOST_SHOWN_CHARACTERS:
        text = text[:MOST_SHOWN_CHARACTERS] + "…"
    return format_html("<pre>{}</pre>", text)


def shown(field: str, label: str, show: Any) -> Any:
    """A column, or a line of a form, that passes a field through `show` unless it is null."""

    @admin.display(description=label, ordering=field)
    def display(*arguments: Any) -> Any:
        value = getattr(arguments[-1], field)  # The row, whether or not this is called as a method.
        return None if value is None else show(value)

    return display


class CappedPaginator(Paginator):  # type: ignore[type-arg]
    """Counts no further than anyone would page, so that a list is as quick with millions of rows."""

    object_list: QuerySet[Any]

    @cached_property
    def count(self) -> int:
        return self.object_list.order_by().values("pk")[:MOST_COUNTED].count()

    @property
    def is_capped(self) -> bool:
        return self.count == MOST_COUNTED


class Page(admin.ModelAdmin):  # type: ignore[type-arg]
    actions: Any = None  # The stock bulk delete would pass by `delete_model`, and so by the audit log.
    show_facets = admin.ShowFacets.NEVER
    show_full_result_count = False
    paginator = CappedPaginator
    list_per_page = 50
    about = ""

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        """Only the page's own filters: any other could scan a huge table, or probe a column that holds a secret."""
        names = [getattr(each, "parameter_name", each) for each in self.list_filter]
        suffixes = ("", "__exact", "__id__exact", "__isnull")
        return any(lookup == f"{name}{suffix}" for name in names for suffix in suffixes)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return super().changelist_view(request, {"title": self._heading(), "about": self.about})

    def _heading(self) -> str:
        plural = str(self.opts.verbose_name_plural)
        return plural[0].upper() + plural[1:]

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        return redirect("audit")  # The stock history knows nothing of the API's and the console's changes.


class ReadOnlyPage(Page):
    sortable_by = ()
    ordering = ("-pk",)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
