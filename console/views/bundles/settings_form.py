"""A form for a bundle's install settings, made from its config_schema.json."""

import json
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.html import escape

from console.views.guarded_form import GuardedForm
from runs.kernel.documents.bundle import Bundle
from runs.kernel.documents.install_settings import placeholders
from runs.kernel.documents.parsing import parse_json
from runs.kernel.text import Json, encode

_OTHERS = "+others"


class SettingsForm(GuardedForm, forms.Form):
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
        others = {name: value for name, value in current.items() if name not in self.fields}
        if others or (schema and not described):
            self.fields[_OTHERS] = _ObjectField(label="Other settings", required=False, initial=others or None)

    @property
    def settings(self) -> Json:
        typed = {name: value for name, value in self.cleaned_data.items() if value not in (None, "")}
        others: Json = typed.pop(_OTHERS, {})
        return others | typed


class _JsonField(forms.CharField):
    """Text that is left as it was typed, unlike Django's own field, which also takes NaN."""

    widget = forms.Textarea({"rows": 3, "placeholder": "JSON", "class": "code"})

    def __init__(self, *, initial: Any, **options: Any) -> None:
        super().__init__(initial=None if initial is None else json.dumps(initial, ensure_ascii=False), **options)

    def clean(self, value: Any) -> Any:
        text = super().clean(value)
        try:
            parsed = parse_json(text) if text else None
            json.dumps(parsed, allow_nan=False)
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None
        return parsed


class _ObjectField(_JsonField):
    def clean(self, value: Any) -> Any:
        parsed = super().clean(value)
        if not isinstance(parsed, dict | None):
            raise forms.ValidationError('Type a JSON object, such as {"language": "Python"}.')
        return parsed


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
        options["initial"] = "" if value is None else encode(value).decode()
        return forms.TypedChoiceField(choices=labels, coerce=choices.get, **options)
    if kind in ("integer", "number"):
        number = forms.IntegerField if kind == "integer" else forms.FloatField
        return number(min_value=rule.get("minimum"), max_value=rule.get("maximum"), **options)
    if kind == "boolean":
        return forms.BooleanField(**options)
    if kind == "string":
        widget = forms.Textarea({"rows": 4}) if "\n" in str(value) or rule.get("maxLength", 0) > 200 else None
        return forms.CharField(max_length=rule.get("maxLength"), widget=widget, **options)
    return _JsonField(**options)
