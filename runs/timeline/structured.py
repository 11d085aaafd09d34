"""A JSON result as HTML: records as a table, and all else as a tree."""

from html import escape
from itertools import takewhile
from typing import Any

from django.utils.safestring import SafeString, mark_safe

from runs.kernel.text import encode

MOST_VALUES = 5000
MOST_CHARACTERS = 4000  # Of one value.
MOST_COLUMNS = 8
DEEPEST = 8


def structured(value: Any) -> SafeString:
    return mark_safe(_Drawing().of(value, 0))


class _Drawing:
    def __init__(self) -> None:
        self._room = MOST_VALUES

    def of(self, value: Any, depth: int) -> str:
        self._room -= 1
        if not (value and isinstance(value, dict | list)) or depth >= DEEPEST:
            return _scalar(value)
        if isinstance(value, dict):
            pairs = [f"<dt>{_text(key)}</dt><dd>{self.of(value[key], depth + 1)}</dd>" for key in self._some(value)]
            return f'<dl class="tree">{"".join(pairs)}</dl>{_rest(value, pairs)}'
        if columns := _columns_of(value):
            return self._table(value, columns, depth)
        items = [f"<li>{self.of(item, depth + 1)}</li>" for item in self._some(value)]
        return f'<ol class="tree">{"".join(items)}</ol>{_rest(value, items)}'

    def _table(self, records: list[dict[str, Any]], columns: list[str], depth: int) -> str:
        head = "".join(f"<th>{_text(name)}</th>" for name in columns)
        rows = []
        for record in self._some(records):
            cells = (self.of(record[name], depth + 1) if name in record else "" for name in columns)
            rows.append(f"<tr><td>{'</td><td>'.join(cells)}</td></tr>")
            self._room -= 1
        table = f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(rows)}</tbody></table>"
        return f'<div class="records" tabindex="0">{table}</div>{_rest(records, rows)}'

    def _some(self, members: Any) -> Any:
        return takewhile(lambda _: self._room > 0, members)


def _columns_of(items: list[Any]) -> list[str]:
    if not all(isinstance(item, dict) for item in items):
        return []
    names = list(dict.fromkeys([*item for item in items]))
    return names if len(names) <= MOST_COLUMNS else []


def _scalar(value: Any) -> str:
    if isinstance(value, str):
        return f'<span class="keeps-lines">{_text(value)}</span>'
    if value in ([], {}):
        return '<span class="muted">none</span>'
    return f"<code>{_text(encode(value).decode())}</code>"


def _text(text: str) -> str:
    return escape(text if len(text) <= MOST_CHARACTERS else f"{text[:MOST_CHARACTERS]}…")


def _rest(members: Any, shown: list[str]) -> str:
    left = len(members) - len(shown)
    return f'<p class="help">{left:,} more are in the JSON below.</p>' if left else ""
