"""What the admin's pages share. They change rows through the same functions as the API, so the same rules hold."""

from functools import cached_property
from typing import Any

from django import forms
from django.contrib import admin
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html

from runs.kernel.errors import Refusal
from runs.templatetags import planter as filters

MOST_COUNTED = 10_000
MOST_SHOWN_CHARACTERS = 100_000


def actor(request: HttpRequest) -> str:
    return request.user.get_username()


def link(url: str, label: object) -> str:
    return format_html('<a href="{}">{}</a>', url, label)


def block(value: object) -> str:
    text = filters.pretty(value)
    return format_html("<pre>{}</pre>", text[:MOST_SHOWN_CHARACTERS] + "…" * (len(text) > MOST_SHOWN_CHARACTERS))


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
    fixed: tuple[str, ...] = ()  # Fields that are set once, when the row is added.
    refusals_at: str | None = None  # The field at which a refusal to save is shown.
    about = ""

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> tuple[Any, ...]:
        return (*self.readonly_fields, *(self.fixed if obj else ()))

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        """Only the page's own filters: any other could scan a huge table, or probe a column that holds a secret."""
        names = [getattr(each, "parameter_name", each) for each in self.list_filter]
        suffixes = ("", "__exact", "__id__exact", "__name__exact", "__isnull")
        return any(lookup == f"{name}{suffix}" for name in names for suffix in suffixes)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return super().changelist_view(request, {"title": self._heading(), "about": self.about})

    def _heading(self) -> str:
        plural = str(self.opts.verbose_name_plural)
        return plural[0].upper() + plural[1:]

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        """A `Refusal` from `save_model` undoes the save, and brings the form back as typed, with the reason."""
        try:
            return self.handle_form(request, *args, **kwargs)
        except Refusal as refusal:
            vars(request)["refusal"] = refusal
            return self.handle_form(request, *args, **kwargs)

    def handle_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        return super().changeform_view(request, *args, **kwargs)

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form: Any = super().get_form(request, obj, change, **kwargs)
        if (refusal := getattr(request, "refusal", None)) is None:
            return form

        def clean(refused: forms.BaseForm) -> None:
            refused.add_error(self.refusals_at, refusal.message)

        return type(form.__name__, (form,), {"clean": clean})

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.is_relation:  # Without the stock row of icons that open other rows in pop-ups.
            return db_field.formfield(**kwargs)
        return super().formfield_for_dbfield(db_field, request, **kwargs)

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
