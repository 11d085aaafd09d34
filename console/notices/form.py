"""The form for one receiver of notices, and the host document that it leads to."""

import itertools
from typing import Any, get_args

from django import forms
from django.db.models import Q

from console.views.guarded_form import GuardedForm
from runs.config import policy, receivers
from runs.config.edit import signers_with, users_of
from runs.kernel.documents.host import Host, check_host
from runs.kernel.documents.host_schema import NoticeType
from runs.kernel.documents.parsing import Fault
from runs.kernel.text import Json
from runs.models import HostPolicy, Tenant
from runs.models.fields import valid_name

TYPES = {
    "budget_near": "80% of a budget is charged",
    "budget_spent": "A budget has run out",
    "approval_requested": "A run waits for an approval",
    "run_failed": "A run ends without an answer",
}
FORMATS = {"json": "JSON, signed, for a program", "slack": "A Slack message"}


def _checkboxes(label: str, **options: Any) -> forms.MultipleChoiceField:
    return forms.MultipleChoiceField(label=label, widget=forms.CheckboxSelectMultiple, **options)


class ReceiverForm(GuardedForm, forms.Form):
    """Once valid, it has `host`, and `new_secret` if it made one."""

    audited = Q(action="policy.save")

    name = forms.CharField(max_length=64, validators=[valid_name], help_text="Such as ops-channel.")
    format = forms.ChoiceField(choices=list(FORMATS.items()))
    url = forms.CharField(
        label="Address",
        max_length=2000,
        widget=forms.TextInput({"autocomplete": "off", "spellcheck": "false", "data-no-draft": True}),
        help_text="For Slack, the address of an incoming webhook. It is stored encrypted, and never shown again.",
    )
    on = _checkboxes(
        "Send a notice when",
        choices=[(name, TYPES[name]) for name in get_args(NoticeType)],
        error_messages={"required": "Choose at least one."},
    )
    for_everyone = forms.BooleanField(
        label="About everyone",
        required=False,
        help_text="That is every tenant, and runs that have none. Clear it to choose tenants.",
    )
    tenants = _checkboxes("Tenants", required=False)
    renew = forms.BooleanField(
        label="Make a new signing secret", required=False, help_text="Notices are signed with it at once."
    )

    def __init__(self, data: Any, revision: HostPolicy, name: str | None) -> None:
        self._document, self._name = policy.export(revision), name
        self._entry: Json = self._document["notify"][name] if name else {}
        super().__init__(data, initial=self._stored_values())
        self.new_secret: str | None = None
        known = sorted({*Tenant.objects.values_list("id", flat=True), *self.initial["tenants"]})
        self.fields["tenants"] = _checkboxes("Tenants", required=False, choices=[(each, each) for each in known])
        if name:
            del self.fields["name"]
        else:
            del self.fields["renew"]

    @property
    def target_name(self) -> str:
        return self._name or self.cleaned_data["name"]

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        if name in self._document.get("notify", {}):
            raise forms.ValidationError(f"A receiver is called {name} already.")
        return name

    def clean_url(self) -> str:
        url: str = self.cleaned_data["url"]
        if policy.PLACEHOLDER in url and url != self._entry.get("url"):
            raise forms.ValidationError("Paste the whole address.")
        if url.startswith(f"https://{receivers.SLACK_HOST}/") and self.cleaned_data.get("format") != "slack":
            raise forms.ValidationError("Slack takes only its own format. Choose that above.")
        return url

    def clean(self) -> None:
        if self.errors:
            return
        if not (self.cleaned_data["for_everyone"] or self.cleaned_data["tenants"]):
            self.add_error("tenants", "Choose at least one tenant, or everyone.")
            return
        try:
            self.host = self._changed_host()
        except Fault as fault:
            self.add_error("url" if fault.path[-1] == "url" else None, f"It {fault.problem}.")

    def _stored_values(self) -> Json:
        return {
            "format": self._entry.get("format", "json"),
            "url": self._entry.get("url", ""),
            "on": [name for name in TYPES if name in self._entry.get("on", TYPES)],
            "for_everyone": self._entry.get("tenants") is None,
            "tenants": sorted(self._entry.get("tenants") or ()),
        }

    def _needs_a_secret(self) -> bool:
        """A receiver that becomes a program's gets one unasked."""
        was_for_a_program = self._name and self.initial["format"] == "json"
        is_now = self.cleaned_data["format"] == "json" and not (was_for_a_program or self._entry.get("credential"))
        return bool(self.cleaned_data.get("renew") or is_now)

    def _changed_host(self) -> Host:
        typed = self.cleaned_data
        entry = {"url": typed["url"], "on": typed["on"], "format": typed["format"]}
        if not typed["for_everyone"]:
            entry["tenants"] = typed["tenants"]
        document = self._document
        if self._needs_a_secret():
            document = without(check_host(document), self._name).document() if self._name else document
            credentials = document.get("credentials", {})
            entry["credential"] = _free_name(self.target_name, credentials)
            self.new_secret = receivers.new_secret()
            document = document | {"credentials": credentials | {entry["credential"]: {"literal": self.new_secret}}}
        elif self._entry.get("credential"):
            entry["credential"] = self._entry["credential"]
        return check_host(document | {"notify": document.get("notify", {}) | {self.target_name: entry}})


def without(host: Host, name: str) -> Host:
    """Its signing secret goes too, unless something else uses it."""
    document, credential = host.document(), host.notify[name].credential
    del document["notify"][name]
    if credential and signers_with(host, credential) == [name] and not users_of(host, credential):
        del document["credentials"][credential]
    return check_host(document)


def _free_name(receiver: str, credentials: Json) -> str:
    names = (f"{receiver[:50]}-signing{number if number > 1 else ''}" for number in itertools.count(1))
    return next(name for name in names if name not in credentials)
