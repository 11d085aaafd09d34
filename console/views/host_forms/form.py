"""The part of a form that models and tool servers share: a key, named values, and tenants. No key is put in a page."""

from collections.abc import Iterator
from typing import Any, ClassVar

from django import forms
from django.utils.text import capfirst

from console.views.host_forms import rows
from runs.config.edit import HostEdit, Place
from runs.config.hazards import is_set
from runs.config.policy import PLACEHOLDER
from runs.config.stray_keys import HIDDEN, hide_keys, hide_unless_file, hide_unless_variable, variable_in
from runs.kernel.documents.parsing import Fault
from runs.kernel.documents.presets import PRESETS
from runs.kernel.text import Json
from runs.models import Tenant

VERBATIM = {"autocomplete": "off", "autocapitalize": "off", "spellcheck": "false"}
KEY_FIELDS = {"literal": "key", "env": "key_env", "file": "key_file"}
_HIDERS = {"key_env": hide_unless_variable, "key_file": hide_unless_file}
_STRAY_KEY = {
    "key_env": "That looked like the key itself, so it was taken out. Name a variable in capitals, such as "
    'MY_API_KEY, or choose "Paste it".',
    "key_file": 'That looked like the key itself, so it was taken out. Give a file\'s path, or choose "Paste it".',
}


def text_field(label: str, *, required: bool = False, **options: Any) -> forms.CharField:
    return forms.CharField(label=label, required=required, widget=forms.TextInput(VERBATIM), **options)


def hidden_field() -> forms.CharField:
    return forms.CharField(widget=forms.HiddenInput, required=False)


class HostForm(forms.Form):
    """Validating it makes the change in the draft, so that the host document's own rules decide."""

    use_required_attribute = False
    key_place: ClassVar[Place]
    rows_place: ClassVar[Place]
    row_noun: ClassVar[str]
    where_keys_go: ClassVar[str]

    based_on = forms.IntegerField(widget=forms.HiddenInput({"data-basis": True}), min_value=0, max_value=2**31 - 1)
    key_from = forms.ChoiceField(
        label="Key",
        choices=[("literal", "Paste it"), ("env", "A variable"), ("file", "A file"), ("none", "No key")],
        widget=forms.RadioSelect,
    )
    key = forms.CharField(label="API key", required=False, widget=rows.secret_input())
    key_env = text_field("Variable in Planter's environment")
    key_file = text_field("File on the server", help_text="It holds the key alone, and is read again for each run.")
    tenants = forms.MultipleChoiceField(required=False, widget=forms.CheckboxSelectMultiple)

    def __init__(self, edit: HostEdit, alias: str | None, values: Json, *, bound: bool) -> None:
        """`alias` is the provider being edited, if any. Unbound, the form shows `values` and finds no fault."""
        self.values = self.without_keys(values)
        super().__init__(self.values if bound else None, initial=self.values, label_suffix="")
        self.editing = alias
        self.former = edit.entry(alias) if alias else {}
        self._stored_sources = edit.key_sources(alias) if alias else {}
        self.saved: Json = {}  # What the form would open with now.
        self.row_prefixes = rows.prefixes_in(self.values)
        for prefix in self.row_prefixes:
            self.fields.update(rows.fields_of(prefix, self.row_noun))
        names = sorted({*Tenant.objects.values_list("id", flat=True), *(self.former.get("tenants") or [])})
        self.fields["tenants"].choices = [(name, name) for name in names]  # type: ignore[attr-defined]
        self._explain_keys()

    @classmethod
    def without_keys(cls, values: Json) -> Json:
        """With `HIDDEN` for a key in any field that the page would show, so that none comes back on a redraw."""
        return {name: cls._shown(name, value, values) for name, value in values.items()}

    @classmethod
    def _shown(cls, name: str, value: object, values: Json) -> object:
        if not isinstance(value, str) or rows.is_secret(name):
            return value
        if rows.is_value(name):
            return rows.without_key(name, values)
        field = cls.base_fields.get(name)
        if field is None or field.widget.is_hidden or name == "key":
            return value
        return _HIDERS.get(name, hide_keys)(value)

    @property
    def target_alias(self) -> str:
        raise NotImplementedError

    @property
    def rows(self) -> list[Json]:
        return [{part: self[f"{prefix}-{part}"] for part in rows.PARTS} for prefix in self.row_prefixes]

    @property
    def warnings(self) -> list[str]:
        """Its own reasons not to save without asking, once it is valid."""
        return []

    def clean(self) -> None:
        for name in self._fields_in_use():
            self._check_for_a_hidden_key(name)
        key_field = KEY_FIELDS.get(self.cleaned_data.get("key_from", ""))
        if self.uses_key and key_field in _HIDERS and self.cleaned_data.get(key_field) == "":
            self.add_error(key_field, "Name it, or choose another source for the key.")
        if self.uses_rows:
            for name, problem in rows.faults_in(self.cleaned_data, self.row_prefixes):
                self.add_error(name, problem)
        if self.errors:
            return
        try:
            self.apply()
        except Fault as fault:
            self.place(fault)

    @property
    def uses_key(self) -> bool:
        return True

    @property
    def uses_rows(self) -> bool:
        return True

    def unused_fields(self) -> set[str]:
        """Those that the chosen options leave out of sight."""
        chosen = KEY_FIELDS.get(self.cleaned_data.get("key_from", "")) if self.uses_key else None
        return {*KEY_FIELDS.values()} - {chosen}

    def apply(self) -> None:
        """Raises `Fault`."""
        raise NotImplementedError

    def field_for(self, path: tuple[str, ...]) -> str | None:
        """`path` is inside the provider's entry."""
        if not path:
            return "alias"
        if path == (*self.key_place, "credential"):
            return KEY_FIELDS.get(self.cleaned_data["key_from"], "key_from")
        if path[: len(self.rows_place)] == self.rows_place and len(path) > len(self.rows_place):
            return rows.field_for(self.cleaned_data, self.row_prefixes, path[len(self.rows_place) :])
        return path[-1]

    def place(self, fault: Fault) -> None:
        is_its_own = fault.path[:2] == ("install", self.target_alias)
        field = self.field_for(fault.path[2:]) if is_its_own else None
        if field not in self.fields:
            self.add_error(None, str(fault))
        elif fault.problem.startswith(("is ", "must ")):
            self.add_error(field, f"This {fault.problem}.")
        elif fault.problem.startswith(("the ", "paste ")):
            self.add_error(field, f"{capfirst(fault.problem)}.")
        else:
            self.add_error(field, f"{fault.problem}.")

    def key_sources(self) -> dict[Place, Json]:
        values, sources = self.cleaned_data, dict[Place, Json]()
        if self.uses_key and (kind := values["key_from"]) != "none":
            text = values[KEY_FIELDS[kind]]
            sources[self.key_place] = {kind: variable_in(text) if kind == "env" else text or PLACEHOLDER}
        for name, value in self._named_values().items():
            if not isinstance(value, str):
                sources[*self.rows_place, name] = value
        return sources

    def named_table(self) -> Json | None:
        """The variables or headers, with a table that still lacks the name where a credential goes."""
        named = self._named_values().items()
        return {
            name: value if isinstance(value, str) else self._beside_credential(name) for name, value in named
        } or None

    def _beside_credential(self, name: str) -> Json:
        """What the former entry has there that the form does not show, such as a header's prefix."""
        table = self.former
        for key in (*self.rows_place, name):
            table = table.get(key, {})
        return overlay(table, {"credential": None}) if isinstance(table, dict) else {}

    def _named_values(self) -> dict[str, str | Json]:
        return rows.table_of(self.cleaned_data, self.row_prefixes) if self.uses_rows else {}

    def _fields_in_use(self) -> Iterator[str]:
        unused = self.unused_fields()
        for name, field in self.fields.items():
            in_unused_row = rows.is_in_a_row(name) and not (self.uses_rows and rows.is_in_use(name, self.values))
            if name not in unused and not in_unused_row and not field.widget.is_hidden:
                yield name

    def _check_for_a_hidden_key(self, name: str) -> None:
        """A saved value whose key the page hides, and which was not touched, stays as it is."""
        value = self.cleaned_data.get(name)
        if not isinstance(value, str) or HIDDEN not in value:
            return
        if name in self.saved and value == self._shown(name, self.saved[name], self.saved):
            self.cleaned_data[name] = self.saved[name]
        elif rows.is_value(name):
            self.add_error(name, 'That looked like a key, so it was taken out. Choose "Secret", and paste it there.')
        else:
            usual = f"That looked like a key, so it was taken out. {self.where_keys_go}"
            self.add_error(name, _STRAY_KEY.get(name, usual))

    def _explain_keys(self) -> None:
        fields = self.fields
        fields["key"].help_text = "Stored encrypted, and never shown again."
        if "literal" in self._stored_sources.get(self.key_place, {}):
            fields["key"].help_text = "A key is stored. Leave this blank to keep it, unless the address changes."
        found = [each.key_variable or "" for each in PRESETS.values() if is_set(each.key_variable)]
        fields["key_env"].help_text = "Its name, not the key." + (f" Set now: {', '.join(found)}." if found else "")
        for name in _HIDERS:
            fields[name].widget.attrs["data-no-draft"] = True
        for prefix in self.row_prefixes:
            if "literal" in self._stored_sources.get((*self.rows_place, self.values.get(f"{prefix}-name", "")), {}):
                fields[f"{prefix}-secret"].widget.attrs["placeholder"] = "Stored. Blank keeps it."


def key_values(source: Json, usual_variable: str | None = None) -> Json:
    """What the fields of the key open with."""
    return {
        "key_from": next(iter(source), "none"),
        "key_env": source.get("env", usual_variable),
        "key_file": source.get("file"),
    }


def overlay(table: Json, changes: Json) -> Json:
    """A change to None takes the key out."""
    return {key: value for key, value in (table | changes).items() if value is not None or key not in changes}
