"""The forms for one task, and for a file of them."""

from typing import Any

from django import forms

from console.views.compare.start_form import OpenChoice, keep_in_sight, workspace_choices
from console.views.guarded_form import GuardedForm
from runs.comparing.checks import KINDS, MOST_CHECKS, kind_of, text_of
from runs.comparing.tasks import TaskSpec
from runs.kernel.documents.parsing import Fault, parse_json
from runs.kernel.text import Json, encode
from runs.models.fields import valid_name

_SPARE_CHECKS = 3


def _set_field() -> forms.CharField:
    widget = forms.TextInput({"list": "sets", "autocomplete": "off"})
    return forms.CharField(validators=[valid_name], widget=widget, help_text="One of your sets, or a new name.")


class ImportForm(forms.Form):
    file = forms.FileField(widget=forms.FileInput({"accept": ".csv,.tsv,.txt,.jsonl,.ndjson,.json"}))
    set = _set_field()


class TaskForm(GuardedForm, forms.Form):
    message = forms.CharField(required=False, widget=forms.Textarea({"rows": 5}))
    name = forms.CharField(required=False, help_text="If it is left empty, the message's first words.")
    set = _set_field()
    input = forms.CharField(
        required=False,
        widget=forms.Textarea({"rows": 4, "class": "code"}),
        help_text="A JSON object, for a workflow that has an input schema.",
    )

    def __init__(self, tenant: str | None, data: Any, task: TaskSpec, set_name: str) -> None:
        super().__init__(data, initial=_initial(task) | {"set": set_name})
        self.fields["workspace"] = OpenChoice(required=False, choices=workspace_choices(tenant))
        keep_in_sight(self.fields["workspace"], task.workspace)
        self._rows = range(min(MOST_CHECKS, len(task.checks) + _SPARE_CHECKS))
        for row in self._rows:
            kinds = forms.Select({"aria-label": f"Kind of check {row + 1}"})
            value = forms.Textarea({"rows": 1, "class": "code", "aria-label": f"Value of check {row + 1}"})
            self.fields[f"kind{row}"] = forms.ChoiceField(
                label=f"Kind of check {row + 1}", required=False, choices=list(KINDS.items()), widget=kinds
            )
            self.fields[f"value{row}"] = forms.CharField(label=f"Check {row + 1}", required=False, widget=value)

    @property
    def check_fields(self) -> list[tuple[forms.BoundField, forms.BoundField]]:
        return [(self[f"kind{row}"], self[f"value{row}"]) for row in self._rows]

    def task(self) -> TaskSpec:
        """Of a valid form. Raises `Fault`."""
        given = self.cleaned_data
        checks = [{given[f"kind{row}"]: given[f"value{row}"]} for row in self._rows if given[f"value{row}"]]
        try:
            input = parse_json(given["input"]) if given["input"] else None
        except Fault as fault:
            raise Fault(["input"], fault.problem) from None
        texts = {name: given[name] for name in ("name", "message", "workspace")}
        return TaskSpec.parse(texts | {"input": input, "checks": checks})


def _initial(task: TaskSpec) -> Json:
    initial: Json = {"name": task.name, "message": task.message, "workspace": task.workspace or ""}
    if task.input is not None:
        initial["input"] = encode(task.input).decode()
    for row in range(MOST_CHECKS):
        initial[f"kind{row}"] = "contains"
    for row, check in enumerate(task.checks):
        initial[f"kind{row}"] = kind_of(check)
        initial[f"value{row}"] = text_of(check)
    return initial
