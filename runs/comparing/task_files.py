"""Tasks as JSON Lines or CSV. What is exported imports back equal, and no cell of it is a formula."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from runs.comparing.checks import KINDS, kind_of, text_of
from runs.comparing.tasks import FIELDS, MOST_TASKS, TaskSpec
from runs.kernel.documents.parsing import Fault, parse_json
from runs.kernel.errors import Refusal
from runs.kernel.text import Json, encode, suggestion

MOST_BYTES = 8_000_000
FORMATS = {"jsonl": "application/jsonl", "csv": "text/csv; charset=utf-8"}
_ALSO_CALLED = {
    "title": "name",
    "prompt": "message",
    "question": "message",
    "text": "message",
    "expected": "contains",
    "pattern": "matches",
    "regex": "matches",
    "json_schema": "schema",
}
_TITLE_ROWS = 20  # How far down the header is looked for.
_FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]")  # With the quotes before it, so that taking one off is exact.
_SPACE = re.compile(r"(?:[\s,]+|(?:#|//).*)*+")  # What may stand between two JSON values.
Record = tuple[str, list[tuple[str, object]]]  # Where it stands in the file, and its keys and values.


@dataclass
class TaskFile:
    tasks: list[TaskSpec] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)  # Columns or keys that mean nothing to Planter.

    @property
    def remark(self) -> str:
        return f"Left out, since no task has such a field: {', '.join(self.ignored):.300}." if self.ignored else ""


def read_tasks(data: bytes, file_name: str) -> TaskFile:
    """The format is told by the content. Raises `Refusal`, which names the place."""
    try:
        text = _unfenced(_decoded(data))
        is_json = text.startswith(("{", "["), _after_space(text, 0))
        return _collect(_json_records(text) if is_json else _csv_records(text))
    except Fault as fault:
        raise Refusal("request/invalid", f"{file_name:.200}: {fault}") from None


def _decoded(data: bytes) -> str:
    if len(data) > MOST_BYTES:
        raise Fault([], f"larger than {MOST_BYTES // 10**6} MB")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Fault([], 'not UTF-8 text; in a spreadsheet, save it as "CSV UTF-8"') from None


def _unfenced(text: str) -> str:
    """As it is copied from a chat. The fence's first line stays as an empty one, so that places are named rightly."""
    whole = text.strip()
    if whole.startswith("```") and whole.endswith("\n```"):
        return whole[whole.index("\n") : -3]
    return text


def _collect(records: Iterator[Record]) -> TaskFile:
    by_name: dict[str, TaskSpec] = {}
    ignored: dict[str, None] = {}
    for place, pairs in records:
        if len(by_name) == MOST_TASKS:
            raise Fault([], f"has more than {MOST_TASKS:,} tasks; split it")
        try:
            fields = _fields_of(pairs, ignored)
            task = _named_apart(TaskSpec.parse(fields), by_name, has_own_name=bool(fields.get("name")))
        except Fault as fault:
            raise Fault([], f"{place}: {fault}") from None
        by_name[task.name] = task
    if not by_name:
        raise Fault([], "holds no task")
    return TaskFile(list(by_name.values()), list(ignored))


def _named_apart(task: TaskSpec, taken: dict[str, TaskSpec], *, has_own_name: bool) -> TaskSpec:
    if task.name not in taken:
        return task
    if has_own_name:
        raise Fault(["name"], f"an earlier task is also called {task.name!r:.80}")
    return replace(task, name=f"{task.name} ({len(taken) + 1})")


def _field_for(heading: str) -> str:
    """`Contains 2` is one more `contains`."""
    key = re.sub(r"[\W_]+", "_", heading.strip().lower()).strip("_")
    unnumbered = key.rstrip("0123456789_")
    if _ALSO_CALLED.get(unnumbered, unnumbered) in KINDS:
        key = unnumbered
    return _ALSO_CALLED.get(key, key)


def _fields_of(pairs: list[tuple[str, object]], ignored: dict[str, None]) -> Json:
    fields: Json = {}
    for heading, value in pairs:
        key = _field_for(heading)
        if value in (None, ""):
            continue
        if key in KINDS:
            fields.setdefault(key, []).extend(value if isinstance(value, list) else [value])
        elif key in fields:
            raise Fault([heading], f"the task's {key} is given twice")
        elif key in FIELDS:
            fields[key] = value
        elif heading not in ignored:
            _refuse_if_misspelt(heading, key)
            ignored[heading] = None
    if isinstance(input := fields.get("input"), str) and "message" not in fields and not input.startswith("{"):
        fields["message"] = fields.pop("input")  # As other tools call it.
    for key in "input", "checks":
        if isinstance(fields.get(key), str):
            fields[key] = _json_in(key, fields[key])
    return fields


def _refuse_if_misspelt(heading: str, key: str) -> None:
    """A check that was dropped in silence would let every run pass."""
    if meant := suggestion(key, [name for name in FIELDS if name[:2] == key[:2] and key != "comment"]):
        raise Fault([heading], f"unknown field{meant}")


def _json_in(key: str, text: str) -> object:
    try:
        return parse_json(text)
    except Fault as fault:
        raise Fault([key, *fault.path], fault.problem) from None


def _json_records(text: str) -> Iterator[Record]:
    """One object on each line, objects spread over several lines, or one list of them."""
    for line, value in _json_values(text):
        items = value if isinstance(value, list) else [value]
        for number, item in enumerate(items, 1):
            place = f"item {number}" if isinstance(value, list) else f"line {line}"
            if not isinstance(item, dict):
                raise Fault([], f"{place}: a task must be a JSON object")
            yield place, list(item.items())


def _json_values(text: str) -> Iterator[tuple[int, object]]:
    decoder, line, start = json.JSONDecoder(), 1, 0
    position = _after_space(text, 0)
    while position < len(text):
        line += text.count("\n", start, position)
        start = position
        try:
            end = decoder.raw_decode(text, start)[1]
            yield line, parse_json(text[start:end])
        except json.JSONDecodeError as error:
            raise Fault([], f"line {error.lineno}: not valid JSON: {error.msg}, at column {error.colno}") from None
        except (ValueError, RecursionError) as error:
            raise Fault([], f"line {line}: {error}") from None
        position = _after_space(text, end)


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _csv_records(text: str) -> Iterator[Record]:
    delimiter, header_number, header = _header_of(text)
    number = 0
    try:
        for number, row in enumerate(_rows(text, delimiter, strict=True), 1):
            cells = [_unguarded(cell.strip()) for cell in row]
            if number <= header_number or not any(cells) or cells == header:
                continue
            if any(cells[len(header) :]):
                raise Fault(
                    [], f"row {number}: has more cells than the header; put a text with a {delimiter!r} in quotes"
                )
            headings = (heading or f"column {index}" for index, heading in enumerate(header, 1))
            yield f"row {number}", list(zip(headings, cells, strict=False))
    except csv.Error as error:
        raise Fault([], f"row {number + 1}: not valid CSV ({error}); look for a quote that is not doubled") from None


def _rows(text: str, delimiter: str, *, strict: bool) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)


def _header_of(text: str) -> tuple[str, int, list[str]]:
    """The row near the top, and the delimiter, that give the most known columns with a message among them."""
    best: tuple[str, int, list[str]] | None = None
    most = 0
    for delimiter in ",;\t|":
        top = _rows(text[: csv.field_size_limit()], delimiter, strict=False)
        for number, row in enumerate(islice(top, _TITLE_ROWS), 1):
            known = {_field_for(cell) for cell in row} & set(FIELDS)
            if known & {"message", "input"} and len(known) > most:
                best, most = (delimiter, number, [cell.strip() for cell in row]), len(known)
    if best is None:
        raise Fault([], "has no header row with a column called message" if text.strip() else "is empty")
    return best


def write_tasks(tasks: Sequence[TaskSpec], format: str) -> bytes:
    if format == "jsonl":
        return b"".join(encode(task.as_json()) + b"\n" for task in tasks)
    widths: Counter[str] = Counter(KINDS.keys())
    for task in tasks:
        widths |= Counter(map(kind_of, task.checks))
    columns = [_column(kind, number) for kind in KINDS for number in range(1, widths[kind] + 1)]
    file = io.StringIO()
    writer = csv.DictWriter(file, ["name", "message", "workspace", "input", *columns], quoting=csv.QUOTE_ALL)
    writer.writeheader()
    writer.writerows({column: _guarded(cell) for column, cell in _cells_of(task).items()} for task in tasks)
    return file.getvalue().encode("utf-8-sig")  # Without the mark, Excel does not take it for UTF-8.


def _cells_of(task: TaskSpec) -> dict[str, str]:
    cells = {"name": task.name, "message": task.message, "workspace": task.workspace or ""}
    if task.input is not None:
        cells["input"] = encode(task.input).decode()
    seen: Counter[str] = Counter()
    for check in task.checks:
        kind = kind_of(check)
        seen[kind] += 1
        cells[_column(kind, seen[kind])] = text_of(check)
    return cells


def _column(kind: str, number: int) -> str:
    return kind if number == 1 else f"{kind}_{number}"


def _guarded(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _unguarded(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
