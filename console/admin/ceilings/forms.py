"""The two ways to edit the host policy. Each yields the policy in force, with this person's changes laid over it."""

from typing import Any

from django import forms
from django.utils.html import format_html

from console.admin.ceilings.changes import merge
from console.views.fields import AmountField
from runs.config import policy
from runs.kernel.documents.host import Host, check_host
from runs.kernel.documents.parsing import Fault, parse_json
from runs.kernel.limits.catalog import CATALOG, Limit
from runs.kernel.limits.units import kind_of, spell_range
from runs.kernel.record.ledger import COST, TOKENS
from runs.kernel.text import Json
from runs.models import HostPolicy
from runs.templatetags.planter import pretty


class CeilingField(AmountField):
    def __init__(self, limit: Limit) -> None:
        super().__init__(kind_of(limit), required=False)
        self.limit = limit

    def validate(self, value: int | None) -> None:
        if value is not None and self.limit.problem_with(value):
            raise forms.ValidationError(f"Out of range. It can be {spell_range(self.limit)}.")


class PolicyForm(forms.Form):
    """`base` is the revision that the page was opened on, and `latest` the one in force. Once valid, it has `host`."""

    template: str
    host: Host

    def __init__(self, data: Any, base: HostPolicy, latest: HostPolicy, shown: Json | None = None) -> None:
        self.base, self.latest, self.opened = base, latest, policy.export(base)
        super().__init__(data, initial=self.values_of(shown or self.opened))

    def clean(self) -> None:
        if self.errors:
            return
        try:
            self.host = check_host(merge(self.opened, self.typed_document(), policy.export(self.latest)))
        except Fault as fault:
            self.place(fault)

    def values_of(self, document: Json) -> Json:
        raise NotImplementedError

    def typed_document(self) -> Json:
        raise NotImplementedError

    def place(self, fault: Fault) -> None:
        """Put the fault at the field that can mend it."""
        raise NotImplementedError


class CeilingsForm(PolicyForm):
    template = "admin/ceilings/editor.html"

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.fields.update({name: CeilingField(limit) for name, limit in CATALOG.items()})

    def values_of(self, document: Json) -> Json:
        return dict(document["limits"])

    def typed_document(self) -> Json:
        """An empty field removes a ceiling. One that was not sent at all leaves it."""
        limits = self.opened["limits"] | {name: value for name, value in self.cleaned_data.items() if name in self.data}
        return self.opened | {"limits": {name: value for name, value in limits.items() if value is not None}}

    def place(self, fault: Fault) -> None:
        # Each value is in range by now. What is left to refuse is a budget that some model cannot be held to.
        budget = next((name for name in (COST, TOKENS) if name in fault.problem), None)
        if budget is None:
            return self.add_error(None, str(fault))
        needs = "a tariff, and to report its usage," if budget == COST else "to report its usage"
        words = 'The model {} needs {} before this can be on. <a href="/admin/models/" target="_blank">Open Models</a>'
        return self.add_error(budget, format_html(words, fault.path[1], needs))


class DocumentForm(PolicyForm):
    template = "admin/ceilings/document.html"
    document = forms.CharField(
        label="ptc-host.json", widget=forms.Textarea({"class": "code", "rows": 28, "spellcheck": "false"})
    )

    def values_of(self, document: Json) -> Json:
        return {"document": pretty(document)}

    def typed_document(self) -> Json:
        return check_host(parse_json(self.cleaned_data["document"].removeprefix("\ufeff"))).document()

    def place(self, fault: Fault) -> None:
        self.add_error("document", str(fault))
