"""A form whose model or tool server someone else has saved since it was opened.

It gets the warning of `GuardedForm`, but goes by revisions, since a page cannot carry a record of a stored key.
"""

from django import forms

from console.views.guarded_form import Change
from console.views.host_forms import rows
from runs.kernel.text import Json


def changes_between(opened: forms.Form, saved: forms.Form, typed: forms.Form) -> list[Change]:
    before, now, mine = _as_sent(opened), _as_sent(saved), _as_sent(typed)
    fields = opened.fields | saved.fields
    changes = []
    for name in before | now:
        was, is_now = before.get(name, ""), now.get(name, "")
        if was != is_now and not fields[name].widget.is_hidden:
            is_replaced = mine.get(name, "") not in (was, is_now)
            label = str(fields[name].label or name.capitalize())
            changes.append(Change(label, _in_words(fields[name], was), _in_words(fields[name], is_now), is_replaced))
    return changes or [Change("Its key, or a setting that this page does not show", "as it was", "changed", False)]


def rebased(opened: forms.Form, typed: forms.Form, saved: Json) -> Json:
    """The values that are saved now, with whatever this person changed laid over them."""
    before, mine = _as_sent(opened), _as_sent(typed)
    changed = {name for name, value in mine.items() if value != before.get(name, "")} - {"based_on"}
    if any(map(rows.is_in_a_row, changed)):
        # Rows go by their position, so two people's cannot be mixed.
        saved = {name: value for name, value in saved.items() if not rows.is_in_a_row(name)}
        changed |= set(filter(rows.is_in_a_row, mine))
    return saved | {name: mine[name] for name in changed}


def _as_sent(form: forms.Form) -> Json:
    return {field.name: _spelled(field) for field in form if not isinstance(field.field.widget, forms.PasswordInput)}


def _spelled(field: forms.BoundField) -> object:
    value = field.value()
    if isinstance(field.field, forms.BooleanField):
        return field.field.to_python(value)
    if isinstance(field.field, forms.MultipleChoiceField):
        return sorted(value or [])
    if rows.is_in_a_row(field.name) and not field.form[f"{field.name.rpartition('-')[0]}-name"].value():
        return ""  # A blank row still sends its list's first choice.
    return "" if value is None else str(value)


def _in_words(field: forms.Field, value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, list):
        return ", ".join(value)
    return str(dict(getattr(field, "choices", ())).get(value, value))
