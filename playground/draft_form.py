"""The form in which a draft is edited."""

import difflib
from dataclasses import asdict, replace
from typing import Any

from django import forms
from django.http import QueryDict

from playground.menu import Menu
from runs.config import drafts
from runs.kernel.documents.bundle import PARENT
from runs.kernel.text import Json
from runs.models import BundleVersion

MOST_COMPARED_LINES = 2000


class DraftForm(forms.Form):
    prompt = forms.CharField(widget=forms.Textarea({"rows": 12, "class": "code"}))
    tools = forms.MultipleChoiceField(required=False, widget=forms.CheckboxSelectMultiple)
    require_tool = forms.ChoiceField(label="No answer until it has used", required=False)
    max_steps = forms.IntegerField(label="Steps", min_value=1)
    tokens = forms.IntegerField(min_value=1)
    wall_seconds = forms.FloatField(label="Seconds", required=False)

    def __init__(self, menu: Menu, data: QueryDict | None = None) -> None:
        assert menu.saved
        bundle = (menu.draft.version if menu.draft else menu.saved).load()
        initial = asdict(drafts.Edits.of(bundle)) | {"wall_seconds": _whole(bundle.manifest.budget.wall_seconds)}
        super().__init__(data, initial=initial, auto_id="draft-%s", label_suffix="")
        allowance = drafts.allowance_for(menu.caller, menu.tenant)
        names = [name for name in menu.tools if allowance is None or name in allowance.tools]
        if bundle.name == PARENT:
            names = []
        required = [*names, "run_python"] if bundle.manifest.runtime.code else names
        fields: Any = self.fields
        fields["tools"].choices = [(name, name) for name in names]
        fields["require_tool"].choices = [("", "Nothing"), *((name, name) for name in required)]

    @property
    def edits(self) -> drafts.Edits:
        typed = drafts.Edits(**self.cleaned_data)
        return replace(typed, require_tool=typed.require_tool or None, wall_seconds=_whole(typed.wall_seconds))


def _whole(seconds: float | None) -> float | None:
    return int(seconds) if seconds and seconds == int(seconds) else seconds


def editor_of(menu: Menu, form: DraftForm | None = None) -> Json:
    changes = _changes(menu.saved, menu.draft.version) if menu.draft and menu.saved else ""
    return {"form": form or DraftForm(menu), "changes": changes, "basis": basis_of(menu)}


def basis_of(menu: Menu) -> str:
    """What the form was opened on, by which a stale one is known."""
    assert menu.saved
    return f"{menu.saved.id}:{menu.draft.version_id if menu.draft else ''}"


def _changes(saved: BundleVersion, draft: BundleVersion) -> str:
    lines: list[str] = []
    for name, text in draft.files.items():
        before, after = (each.splitlines()[:MOST_COMPARED_LINES] for each in (saved.files.get(name, ""), text))
        lines += difflib.unified_diff(before, after, name, name, n=1, lineterm="")
    return "\n".join(lines)
