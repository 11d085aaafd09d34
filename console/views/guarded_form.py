"""A stale form never undoes another's change.

The page carries a record of the values that it was opened on. If they have changed by the time that it is sent, nothing
is saved: the form comes back with both people's changes in it, and a warning that lists the other's.
"""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django import forms
from django.db.models import Q

from runs.kernel.text import digest
from runs.models import AuditEntry

MOST_QUOTED_CHARACTERS = 80
_LONG = "\n"  # Starts the digest that stands for a longer value.
_ON, _OFF = "on", "off"


@dataclass(frozen=True)
class Change:
    label: str
    before: str
    after: str
    is_replaced: bool

    @property
    def is_short(self) -> bool:
        return not (self.before.startswith(_LONG) or self.after.startswith(_LONG))


class GuardedForm(forms.BaseForm):
    """Mix it into any form. Its `initial` must be what is stored now, also when it is bound.

    To leave no gap between the check and the save, read `initial` and save in one transaction.
    """

    audited: Q | None = None  # Finds its changes in the audit log, so that the warning can say who made them.

    def is_valid(self) -> bool:
        return super().is_valid() and not self.changes_meanwhile

    def full_clean(self) -> None:
        if self.changes_meanwhile:
            self._take_their_changes()
        super().full_clean()

    @property
    def opened_on(self) -> str:
        """After the warning, saving again is a knowing choice, so this is always what is stored now."""
        return json.dumps({name: self._stored(name) for name in self._guarded})

    @cached_property
    def changes_meanwhile(self) -> list[Change]:
        changes = [
            Change(str(self[name].label), was, self._stored(name), self._typed(name) not in (was, self._stored(name)))
            for name, was in self._opened.items()
            if was != self._stored(name)
        ]
        asks_for_what_is_stored = all(self._typed(name) == self._stored(name) for name in self._opened)
        return [] if asks_for_what_is_stored else changes

    @property
    def last_change(self) -> AuditEntry | None:
        return AuditEntry.objects.filter(self.audited).first() if self.audited else None

    @property
    def _guarded(self) -> list[str]:
        unshown = forms.PasswordInput | forms.FileInput
        return [
            name for name, field in self.fields.items() if not (field.disabled or isinstance(field.widget, unshown))
        ]

    @cached_property
    def _opened(self) -> dict[str, str]:
        try:
            opened = dict(json.loads(self.data["opened_on"]))
        except KeyError, ValueError, TypeError:
            return {}
        return {name: str(opened.get(name, "")) for name in self._guarded}

    def _take_their_changes(self) -> None:
        untouched = [name for name, was in self._opened.items() if self._typed(name) == was]
        # A query's `items` has only the last of several values.
        typed = {each.html_name: each.data for each in self if isinstance(each.field, forms.MultipleChoiceField)}
        self.data = dict(self.data.items()) | typed | {self.add_prefix(name): self._initial(name) for name in untouched}

    def _initial(self, name: str) -> Any:
        return self.fields[name].prepare_value(self[name].initial)

    def _stored(self, name: str) -> str:
        return self._comparable(name, self._initial(name))

    def _typed(self, name: str) -> str:
        return self._comparable(name, self[name].data)

    def _comparable(self, name: str, value: Any) -> str:
        """The same for a value that is stored as for what a browser sends when it is left alone."""
        if isinstance(self.fields[name].widget, forms.CheckboxInput):
            return _ON if value else _OFF
        if isinstance(value, list):
            value = ", ".join(value)
        text = "" if value is None else "\n".join(str(value).strip().splitlines())
        return text if len(text) <= MOST_QUOTED_CHARACTERS and "\n" not in text else _LONG + digest(text)
