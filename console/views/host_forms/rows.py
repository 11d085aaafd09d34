"""Rows of a name and a value that may be a credential: a model's headers, or a tool server's variables."""

from collections.abc import Iterator, Mapping

from django import forms

from runs.config.edit import Place
from runs.config.policy import PLACEHOLDER
from runs.config.stray_keys import hide_if_named_secret, hide_keys, hide_unless_file, hide_unless_variable, variable_in
from runs.kernel.text import Json

MOST_ROWS = 100
PARTS = ("name", "from", "value", "secret")
_SOURCES = [("literal", "Secret"), ("text", "Plain text"), ("env", "From a variable"), ("file", "From a file")]


def secret_input() -> forms.PasswordInput:
    """The browser keeps what was pasted while the form is drawn again."""
    return forms.PasswordInput({"autocomplete": "new-password", "hx-preserve": True})


def prefixes_in(values: Json) -> list[str]:
    """Those of the rows up to the last that has a name, and of a blank one."""
    named = [number for number in range(MOST_ROWS) if values.get(f"row-{number}-name")]
    return [f"row-{number}" for number in range(min(max(named, default=-1) + 2, MOST_ROWS))]


def fields_of(prefix: str, noun: str) -> dict[str, forms.Field]:
    which = f"{noun} {int(prefix.removeprefix('row-')) + 1}"
    plain = {"autocomplete": "off", "autocapitalize": "off", "spellcheck": "false"}
    fields = {
        "name": forms.CharField(label=f"Name of {which}", widget=forms.TextInput(plain | {"placeholder": "Name"})),
        "from": forms.ChoiceField(label=f"Kind of {which}", choices=_SOURCES),
        "value": forms.CharField(
            label=f"Value of {which}",
            strip=False,
            widget=forms.TextInput(plain | {"placeholder": "Value", "data-no-draft": True}),
        ),
        "secret": forms.CharField(label=f"Secret of {which}", widget=secret_input()),
    }
    fields["secret"].widget.attrs["placeholder"] = "Value"
    for field in fields.values():
        field.required = False
    return {f"{prefix}-{part}": field for part, field in fields.items()}


def values_of(table: Json, place: Place, sources: Mapping[Place, Json]) -> Json:
    """What the rows open with, for the table at `place` in a provider's entry."""
    values = {}
    for number, (name, value) in enumerate(table.items()):
        [(kind, text)] = sources.get((*place, name), {"text": value}).items()
        values[f"row-{number}-name"] = name
        values[f"row-{number}-from"] = kind
        values[f"row-{number}-value"] = "" if kind == "literal" else text
    return values


def table_of(values: Json, prefixes: list[str]) -> dict[str, str | Json]:
    """Each name's plain text, or its credential's table."""
    return {values[f"{prefix}-name"]: _value_of(values, prefix) for prefix in prefixes if values[f"{prefix}-name"]}


def faults_in(values: Json, prefixes: list[str]) -> Iterator[tuple[str, str]]:
    seen = set()
    for prefix in prefixes:
        name, text = values.get(f"{prefix}-name"), values.get(f"{prefix}-value")
        if name == "" and values.get(f"{prefix}-secret"):
            yield f"{prefix}-name", "Name it, or clear its value too."
        elif name in seen:
            yield f"{prefix}-name", f"{name} is listed twice."
        elif name and any(character in name for character in "=: "):
            yield f"{prefix}-name", "Give the name alone here."
        elif name and values.get(f"{prefix}-from") in ("env", "file") and text is not None and not text.strip():
            yield f"{prefix}-value", "Name the variable or file that holds it."
        if name:
            seen.add(name)


def field_for(values: Json, prefixes: list[str], path: tuple[str, ...]) -> str | None:
    """`path` is inside the table."""
    for prefix in prefixes:
        if values[f"{prefix}-name"] == path[0]:
            return f"{prefix}-secret" if path[1:] and values[f"{prefix}-from"] == "literal" else f"{prefix}-name"
    return None


def is_in_a_row(field: str) -> bool:
    return field.startswith("row-")


def is_secret(field: str) -> bool:
    return is_in_a_row(field) and field.endswith("-secret")


def is_value(field: str) -> bool:
    return is_in_a_row(field) and field.endswith(("-name", "-value"))


def is_in_use(field: str, values: Json) -> bool:
    prefix, _, part = field.rpartition("-")
    return bool(values.get(f"{prefix}-name")) and (part != "value" or values.get(f"{prefix}-from") != "literal")


def without_key(field: str, values: Json) -> str:
    prefix, _, part = field.rpartition("-")
    text, kind = values[field], values.get(f"{prefix}-from")
    if part == "name":
        return hide_keys(text)
    if kind == "env":
        return hide_unless_variable(text)
    return hide_unless_file(text) if kind == "file" else hide_if_named_secret(values.get(f"{prefix}-name", ""), text)


def _value_of(values: Json, prefix: str) -> str | Json:
    kind, text = values[f"{prefix}-from"], values[f"{prefix}-value"]
    if kind == "literal":
        return {"literal": values[f"{prefix}-secret"] or PLACEHOLDER}
    if kind == "env":
        return {"env": variable_in(text)}
    return {"file": text.strip()} if kind == "file" else str(text)
