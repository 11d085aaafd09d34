"""The one form for a model's settings. It never puts a key into the page."""

from typing import Any

from django import forms

from console.views.fields import AmountField
from console.views.models.facts import facts_of, is_set, price_in_words
from runs.config.models import ModelEdit, alias_for, priced
from runs.config.policy import PLACEHOLDER
from runs.kernel.documents.host import ModelCeilings
from runs.kernel.documents.parsing import Fault
from runs.kernel.documents.presets import OLLAMA_CONTEXT_TOKENS, PRESETS, Preset
from runs.kernel.limits.units import spell_as
from runs.kernel.providers.prices import suggested_tariff
from runs.kernel.text import Json
from runs.models import Tenant

PRICES = ("input_per_million", "output_per_million", "cached_input_per_million", "cache_write_per_million")
MORE = ("alias", "max_tokens", "num_ctx", "request_timeout_ms", "tokens", "default", "audience", "tenants")
_KEY_FIELDS = {"literal": "key", "env": "key_env", "file": "key_file"}
_FIELD_OF_KEY = {"model": "name", "cost_currency": PRICES[0], "reservation_tariff": PRICES[0]}
_VERBATIM = {"autocomplete": "off", "autocapitalize": "off", "spellcheck": "false"}
_TABLES = {"params": ("max_tokens", "num_ctx"), "ceilings": ("request_timeout_ms",), "usage_guarantees": ("tokens",)}
_REPRICE = {
    "list": "names",
    "hx-post": "",
    "hx-trigger": "input changed delay:250ms",
    "hx-vals": '{"action": "prices"}',
    "hx-params": "not key",
    "hx-target": "#prices",
    "hx-sync": "this:queue last",
}


def _text(label: str, *, required: bool = False, **options: Any) -> forms.CharField:
    return forms.CharField(label=label, required=required, widget=forms.TextInput(_VERBATIM), **options)


class PriceField(forms.FloatField):
    def __init__(self, label: str) -> None:
        super().__init__(label=label, required=False, widget=forms.TextInput({"inputmode": "decimal"}))

    def to_python(self, value: Any) -> Any:
        return super().to_python(str(value or "").strip().removeprefix("$"))


class ModelForm(forms.Form):
    use_required_attribute = False

    based_on = forms.IntegerField(widget=forms.HiddenInput, min_value=0, max_value=2**31 - 1)
    provider = forms.ChoiceField(choices=[(name, preset.title) for name, preset in PRESETS.items()])
    base_url = _text("Address")
    key_from = forms.ChoiceField(
        label="Key",
        choices=[("literal", "Paste it"), ("env", "A variable"), ("file", "A file"), ("none", "No key")],
        widget=forms.RadioSelect,
    )
    key = forms.CharField(label="API key", required=False, widget=forms.PasswordInput({"autocomplete": "new-password"}))
    key_env = _text("Variable in Planter's environment")
    key_file = _text("File on the server", help_text="It holds the key alone, and is read again for each run.")
    name = _text("Model name", required=True, error_messages={"required": "Name the model, as its provider does."})

    priced_for = forms.CharField(widget=forms.HiddenInput, required=False)
    input_per_million = PriceField("Input")
    output_per_million = PriceField("Output")
    cached_input_per_million = PriceField("Cached input")
    cache_write_per_million = PriceField("Cache write")

    alias = _text("Alias", help_text="What bundles call it. Blank: made from its name.")
    max_tokens = AmountField("count", label="Output cap", required=False, help_text="Tokens. Blank: the run's limit.")
    num_ctx = AmountField("count", label="Context size", required=False, help_text="Tokens that the model can hold.")
    request_timeout_ms = AmountField("ms", label="Deadline", required=False, help_text="For one call, such as 90 s.")
    tokens = forms.BooleanField(
        label="Its server reports token counts", required=False, help_text="A cost or token ceiling needs them."
    )
    default = forms.BooleanField(label="The default model", required=False, help_text="For bundles that name none.")
    audience = forms.ChoiceField(
        label="Who may use it", choices=[("all", "Every tenant"), ("some", "Only some")], widget=forms.RadioSelect
    )
    tenants = forms.MultipleChoiceField(required=False, widget=forms.CheckboxSelectMultiple)
    playground = forms.BooleanField(
        label="Open to visitors",
        required=False,
        help_text="Anyone who can reach the playground may spend on it, within the playground's quotas.",
    )

    def __init__(self, edit: ModelEdit, alias: str | None, values: Json, *, bound: bool) -> None:
        """`alias` is the model being edited, if any. Unbound, the form shows `values` and finds no fault."""
        super().__init__(values if bound else None, initial=values, label_suffix="")
        self.edit, self.editing = edit, alias
        self.former = edit.entry(alias) if alias else {}
        self.preset: Preset = PRESETS.get(values.get("provider", ""), PRESETS["openai-compat"])
        self.list_price = suggested_tariff(model_of(values))
        names = sorted({*Tenant.objects.values_list("id", flat=True), *(self.former.get("tenants") or [])})
        self.fields["tenants"].choices = [(name, name) for name in names]  # type: ignore[attr-defined]
        if alias:
            del self.fields["alias"]
        self._explain(values.get("provider", ""))

    @property
    def target_alias(self) -> str:
        return self.editing or self.cleaned_data["alias"] or alias_for(model_of(self.cleaned_data))

    @property
    def has_errors_in_more(self) -> bool:
        return any(name in self.errors for name in MORE)

    @property
    def list_price_in_words(self) -> str | None:
        return price_in_words(self.list_price) if self.list_price else None

    @property
    def is_below_list_price(self) -> bool:
        typed = {name: price for name in PRICES if (price := self.cleaned_data[name]) is not None}
        return any(price < (self.list_price or {}).get(name, 0) for name, price in typed.items())

    def clean(self) -> None:
        """Makes the change in the draft, so that the host document's own rules decide."""
        key_field = _KEY_FIELDS.get(self.cleaned_data.get("key_from", ""))
        if key_field and key_field != "key" and self.cleaned_data.get(key_field) == "":
            self.add_error(key_field, "Name it, or choose another source for the key.")
        if self.errors:
            return
        try:
            change = self.edit.put if self.editing else self.edit.add
            change(self.target_alias, self._entry(), self._key_source())
        except Fault as fault:
            self._place(fault, key_field or "key_from")

    def _place(self, fault: Fault, key_field: str) -> None:
        key = fault.path[-1] if len(fault.path) > 2 else "alias"
        field = (_FIELD_OF_KEY | {"credential": key_field}).get(key, key)
        if key in ("cost_currency", "reservation_tariff"):
            self.add_error(field, "This host has a cost ceiling, so each model needs prices.")
        elif key == "tokens":
            self.add_error(field, "This host has a cost or token ceiling, so each model must report token counts.")
        elif field not in self.fields:
            self.add_error(None, str(fault))
        else:
            subject = "This " if fault.problem.startswith(("is ", "must ")) else ""
            sentence = subject + fault.problem
            self.add_error(field, f"{sentence if key == 'alias' else sentence[0].upper() + sentence[1:]}.")

    def _entry(self) -> Json:
        """On top of the former entry, so that keys which the form does not show are kept."""
        values, former = self.cleaned_data, self.former
        shown = {
            "source": "llm",
            "model": model_of(values),
            "base_url": values["base_url"] or None,
            "default": values["default"] or None,
            "playground": values["playground"] or None,
            "tenants": values["tenants"] if values["audience"] == "some" else None,
        }
        for table, keys in _TABLES.items():
            shown[table] = _overlay(former.get(table, {}), {key: values[key] for key in keys}) or None
        return priced(_overlay(former, shown), {name: values[name] for name in PRICES})

    def _key_source(self) -> Json | None:
        source = self.cleaned_data["key_from"]
        return None if source == "none" else {source: self.cleaned_data[_KEY_FIELDS[source]] or PLACEHOLDER}

    def _explain(self, provider: str) -> None:
        fields, preset = self.fields, self.preset
        placeholders = {
            "base_url": preset.base_url or "https://example.com/v1",
            "request_timeout_ms": spell_as("ms", ModelCeilings().request_timeout_ms),
            "num_ctx": f"{OLLAMA_CONTEXT_TOKENS:,}" if preset.protocol == "ollama" else "",
        }
        for name, text in placeholders.items():
            fields[name].widget.attrs["placeholder"] = text
        fields["base_url"].help_text = "Blank: the usual one." if preset.base_url else "It often ends in /v1."
        # The browser keeps what was pasted while the form is drawn again, but not for another provider.
        fields["key"].widget.attrs |= {"id": f"key-of-{provider}", "hx-preserve": True}
        fields["key"].help_text = "Stored encrypted, and never shown again."
        if self.editing and "literal" in (self.edit.key_source(self.editing) or {}):
            fields["key"].help_text = "A key is stored. Leave this blank to keep it, unless the address changes."
        found = [each.key_variable or "" for each in PRESETS.values() if is_set(each.key_variable)]
        fields["key_env"].help_text = f"Set now: {', '.join(found)}." if found else "No provider's usual one is set."
        fields["name"].widget.attrs |= _REPRICE


def _overlay(table: Json, changes: Json) -> Json:
    """A change to None takes the key out."""
    return {key: value for key, value in (table | changes).items() if value is not None or key not in changes}


def model_of(values: Json) -> str:
    provider = values.get("provider", "")
    return f"{provider}:{values.get('name', '').strip().removeprefix(f'{provider}:')}"


def first_values(edit: ModelEdit, alias: str | None) -> Json:
    """What the form opens with."""
    common = {"based_on": edit.revision.number, "audience": "all", "tokens": True}
    if alias is None:
        provider = next((name for name, preset in PRESETS.items() if is_set(preset.key_variable)), "openai")
        return for_provider(common | {"provider": provider})
    model, source = edit.find(alias), edit.key_source(alias) or {}
    entry = edit.entry(alias)
    return common | {
        **{key: entry.get(table, {}).get(key) for table, keys in _TABLES.items() for key in keys},
        **_typed(entry.get("reservation_tariff")),
        "provider": model.provider,
        "name": model.name,
        "priced_for": model.model,
        "base_url": model.base_url,
        "key_from": next(iter(source), "none"),
        "key_env": source.get("env", PRESETS[model.provider].key_variable),
        "key_file": source.get("file"),
        "default": facts_of(edit.host)[alias].is_default,
        "audience": "all" if model.tenants is None else "some",
        "tenants": model.tenants,
        "playground": model.playground,
    }


def for_provider(values: Json) -> Json:
    """Without whatever belonged to the provider chosen before."""
    variable = getattr(PRESETS.get(values.get("provider", "")), "key_variable", None)
    key_from = "env" if is_set(variable) else "literal" if variable else "none"
    blank = dict.fromkeys(("name", "base_url", "key_file", "priced_for", *PRICES), "")
    return repriced(values | blank | {"key_from": key_from, "key_env": variable})


def repriced(values: Json) -> Json:
    """List prices follow the model's name. Prices that were typed stay."""
    before, now = (_typed(suggested_tariff(model)) for model in (values.get("priced_for", ""), model_of(values)))
    if before == now:
        return values
    is_untouched = {name: values.get(name, "") for name in PRICES} in (before, _typed(None))
    return values | {"priced_for": model_of(values)} | (now if is_untouched else {})


def _typed(tariff: Json | None) -> dict[str, str]:
    prices = {name: (tariff or {}).get(name) for name in PRICES}
    return {name: "" if price is None else f"{price:.15g}" for name, price in prices.items()}
