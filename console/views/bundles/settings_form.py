"""A form for a bundle's install settings, made from its config_schema.json."""

from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.html import escape

from runs.kernel.documents.bundle import Bundle
from runs.kernel.documents.install_settings import placeholders
from runs.kernel.text import Json, encode


class SettingsForm(forms.Form):
    def __init__(self, bundle: Bundle, data: QueryDict | None, current: Json) -> None:
        super().__init__(data, prefix="config", label_suffix="")
        schema = bundle.settings_schema or {}
        described = schema.get("properties", {})
        # What the prompt uses, but no schema describes, must be given as text.
        undescribed = [name for name in placeholders(bundle.prompt) if name not in described]
        required = [*schema.get("required", []), *undescribed]
        for name, rule in (described | {name: {"type": "string"} for name in undescribed}).items():
            rule = rule if isinstance(rule, dict) else {}
            self.fields[name] = _field(name, rule, current.get(name, rule.get("default")), name in required)
        self._others = {name: value for name, value in current.items() if name not in self.fields}

    @property
    def settings(self) -> Json:
        return self._others | {name: value for name, value in self.cleaned_data.items() if value not in (None, "")}


def _field(name: str, rule: Json, value: Any, required: bool) -> forms.Field:
    kind = rule.get("type")
    options: Json = {
        "label": rule.get("title", name),
        "help_text": escape(rule.get("description", "")),  # Django trusts help text.
        "required": required and "default" not in rule and kind != "boolean",
        "initial": value,
    }
    if "enum" in rule:
        choices = {encode(choice).decode(): choice for choice in rule["enum"]}
        labels = [("", "—"), *((key, str(choice)) for key, choice in choices.items())]
        options["initial"] = encode(value).decode()
        return forms.TypedChoiceField(choices=labels, coerce=choices.get, **options)
    if kind in ("integer", "number"):
        number = forms.IntegerField if kind == "integer" else forms.FloatField
        return number(min_value=rule.get("minimum"), max_value=rule.get("maximum"), **options)
    if kind == "boolean":
        return forms.BooleanField(**options)
    if kind == "string":
        widget = forms.Textarea({"rows": 4}) if "\n" in str(value) or rule.get("maxLength", 0) > 200 else None
        return forms.CharField(max_length=rule.get("maxLength"), widget=widget, **options)
    return forms.JSONField(widget=forms.Textarea({"rows": 3, "placeholder": "JSON"}), **options)
