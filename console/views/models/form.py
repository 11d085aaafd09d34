"""The one form for a model's settings."""

from django import forms

from console.views.fields import AmountField
from console.views.host_forms.form import HostForm, hidden_field, overlay, text_field
from console.views.models.facts import price_in_words
from console.views.models.prices import PriceField, list_tariff, model_of
from console.views.models.values import TABLES, first_values, obstacles_to_a_ceiling, set_aside
from runs.config.cost_ceiling import ceiling_of, obstacles_in_words
from runs.config.models import PRICES, ModelEdit, alias_for, priced
from runs.kernel.documents.host import ModelCeilings
from runs.kernel.documents.parsing import Fault
from runs.kernel.documents.presets import OLLAMA_CONTEXT_TOKENS, PRESETS, Preset
from runs.kernel.limits.units import spell_as
from runs.kernel.providers.prices import listed_context_tokens
from runs.kernel.record.ledger import COST
from runs.kernel.text import Json

MORE = ("alias", "max_tokens", "context_tokens", "request_timeout_ms", "tokens", "default", "audience", "tenants")
_REPRICE = {
    "hx-post": "",
    "hx-trigger": "input changed delay:250ms",
    "hx-vals": '{"action": "prices"}',
    "hx-params": "not key",
    "hx-target": "#prices",
    "hx-sync": "this:queue last",
}


class ModelForm(HostForm):
    key_place = ()
    rows_place = ("headers",)
    row_noun = "header"
    where_keys_go = "A key goes under Key, or in an extra header as a secret."

    provider = forms.ChoiceField(choices=[(name, preset.title) for name, preset in PRESETS.items()])
    shown_for = hidden_field()
    set_aside = hidden_field()
    base_url = text_field("Address")
    name = text_field("Model name", required=True, error_messages={"required": "Name the model, as its provider does."})

    priced_for = hidden_field()
    priced_at = hidden_field()
    input_per_million = PriceField("Input")
    output_per_million = PriceField("Output")
    cached_input_per_million = PriceField("Cached input")
    cache_write_per_million = PriceField("Cache write")
    cost_ceiling = AmountField("dollars", label="Cost ceiling for each run", required=False)
    ceiling_shown = AmountField("dollars", required=False, widget=forms.HiddenInput)

    alias = text_field("Alias", help_text="What bundles call it. Blank: made from its name.")
    max_tokens = AmountField("count", label="Output cap", required=False, help_text="Tokens. Blank: the run's limit.")
    context_tokens = AmountField("count", label="Context size", required=False, help_text="Tokens that it can hold.")
    request_timeout_ms = AmountField("ms", label="Deadline", required=False, help_text="For one call, such as 90 s.")
    tokens = forms.BooleanField(
        label="Its server reports token counts", required=False, help_text="A cost or token ceiling needs them."
    )
    default = forms.BooleanField(label="The default model", required=False, help_text="For bundles that name none.")
    audience = forms.ChoiceField(
        label="Who may use it", choices=[("all", "Every tenant"), ("some", "Only some")], widget=forms.RadioSelect
    )
    playground = forms.BooleanField(
        label="Open to visitors",
        required=False,
        help_text="Anyone who can reach the playground may spend on it, within the playground's quotas.",
    )

    def __init__(self, edit: ModelEdit, alias: str | None, values: Json, *, bound: bool) -> None:
        super().__init__(edit, alias, values, bound=bound)
        self.edit = edit
        self.preset: Preset = PRESETS.get(values.get("provider", ""), PRESETS["openai-compat"])
        self.list_price = list_tariff(self.values)
        self.ceiling_obstacles = obstacles_to_a_ceiling(edit, alias)
        if alias:
            self.saved = first_values(edit, alias)
            del self.fields["alias"]
        self._explain(values.get("provider", ""))

    @classmethod
    def without_keys(cls, values: Json) -> Json:
        shown = super().without_keys(values)
        if values.get("priced_at"):  # A copy of the address.
            shown["priced_at"] = super().without_keys({"base_url": values["priced_at"]})["base_url"]
        return shown

    @property
    def target_alias(self) -> str:
        return self.editing or self.cleaned_data["alias"] or alias_for(model_of(self.cleaned_data))

    @property
    def has_errors_in_more(self) -> bool:
        return any(name in self.errors for name in MORE)

    @property
    def shows_headers(self) -> bool:
        return len(self.rows) > 1 or any(name.startswith("row-") for name in self.errors)

    @property
    def providers_set_aside(self) -> list[str]:
        return list(set_aside(self.values))

    @property
    def list_price_in_words(self) -> str | None:
        return price_in_words(self.list_price) if self.list_price else None

    def apply(self) -> None:
        if not self.editing:
            self.edit.check_is_free(self.target_alias)
        change = self.target_alias, self._entry(), self.key_sources()
        if self.cleaned_data["cost_ceiling"] == self.cleaned_data["ceiling_shown"]:
            self.edit.put(*change)
        else:
            self.edit.put_with_ceiling(*change, self.cleaned_data["cost_ceiling"])

    def field_for(self, path: tuple[str, ...]) -> str | None:
        return "name" if path == ("model",) else super().field_for(path)

    def place(self, fault: Fault) -> None:
        needs = fault.path[-1] if fault.path[2:3] in (("usage_guarantees",), ("reservation_tariff",)) else ""
        if fault.path == ("limits", COST):
            self.add_error("cost_ceiling", "Type an amount above $0, or leave it blank to have no ceiling.")
        elif needs and fault.path[1] != self.target_alias:
            obstacles = obstacles_in_words(self.ceiling_obstacles)
            self.add_error("cost_ceiling", f"Runs can have no cost ceiling while {obstacles}.")
        elif needs in ("cost_currency", "reservation_tariff"):
            cure = "Type its prices, 0 if it is free, or clear the cost ceiling below."
            self.add_error(PRICES[0], f"Under a cost ceiling each model needs prices. {cure}")
        elif fault.path[2:] == ("headers",):
            self.add_error(None, f"Extra headers: {fault.problem}.")
        elif needs == "tokens":
            self.add_error("tokens", "Under a cost or token ceiling, each model must report token counts.")
        else:
            super().place(fault)

    def _entry(self) -> Json:
        """On top of the former entry, so that keys which the form does not show are kept."""
        values, former = self.cleaned_data, self.former
        shown = {
            "source": "llm",
            "model": model_of(values),
            "base_url": values["base_url"] or None,
            "headers": self.named_table(),
            "default": values["default"] or None,
            "playground": values["playground"] or None,
            "tenants": values["tenants"] if values["audience"] == "some" else None,
        }
        tables = {table: {key: values[key] for key in keys} for table, keys in TABLES.items()}
        if values["context_tokens"] != self.saved.get("context_tokens"):
            shown["context_tokens"] = values["context_tokens"]
            tables["params"]["num_ctx"] = None  # An older way to say the same, of which the lower would win.
        for table, changes in tables.items():
            shown[table] = overlay(former.get(table, {}), changes) or None
        if values["provider"] != self.saved.get("provider"):
            shown["protocol"] = None
        own_tariff = former.get("reservation_tariff") if shown["model"] == former.get("model") else None
        prices = {name: values[name] for name in PRICES}
        return priced(overlay(former, shown), prices, [own_tariff, self.list_price])

    def _explain(self, provider: str) -> None:
        fields, preset = self.fields, self.preset
        context = OLLAMA_CONTEXT_TOKENS if provider == "ollama" else listed_context_tokens(model_of(self.values))
        placeholders = {
            "base_url": preset.base_url or preset.address_example or "https://example.com/v1",
            "request_timeout_ms": spell_as("ms", ModelCeilings().request_timeout_ms),
            "context_tokens": f"{context:,}" if context else "",
            "cost_ceiling": "none",
        }
        for name, text in placeholders.items():
            fields[name].widget.attrs["placeholder"] = text
        fields["base_url"].help_text = _about_the_address(preset)
        fields["key"].widget.attrs["id"] = f"key-of-{provider}"  # A key never follows to another provider.
        fields["name"].widget.attrs |= _REPRICE | {"list": "names"}
        fields["base_url"].widget.attrs |= _REPRICE
        if provider == "azure":
            fields["name"].help_text = "The name of your deployment."
        fields["cost_ceiling"].help_text = self._about_the_ceiling()

    def _about_the_ceiling(self) -> str:
        what = "A run is stopped before it could spend more than this, on all models together."
        if ceiling_of(self.edit.in_force):
            return f"{what} While it is on, each model needs prices."
        if self.values.get("ceiling_shown"):
            return f"{what} It is set when you save a model whose prices are above zero."
        return what


def _about_the_address(preset: Preset) -> str:
    if preset.base_url:
        return "Blank: the usual one."
    return f"Your own, such as {preset.address_example}" if preset.address_example else "It often ends in /v1."
