"""Reading the documents that people type, with errors that name the key at fault."""

import json
import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError, model_validator
from pydantic_core import ErrorDetails

from runs.kernel.errors import Refusal
from runs.kernel.text import Json, clean, suggestion

MAX_FILE_BYTES = 8_000_000
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
TOOL_PATTERN = r"^[A-Za-z_][A-Za-z0-9_]{0,63}$"
NAME_RULE = "must be 1 to 64 letters, digits, dots, dashes or underscores, and start with a letter or digit"
Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN)]
ToolName = Annotated[str, StringConstraints(pattern=TOOL_PATTERN)]

_PATTERN_RULES = {NAME_PATTERN: NAME_RULE, TOOL_PATTERN: "must be a Python identifier of at most 64 characters"}
_USUAL_SLIPS = {
    "`": "remove the Markdown fence",
    "/": "// does not start a comment here",
    "'": "use double quotes",
}


class Fault(ValueError):
    """What is wrong with a document, and where."""

    def __init__(self, path: Iterable[object], problem: str) -> None:
        # Both may quote the document, and must be fit to store and send whatever it holds.
        self.path = tuple(clean(str(part)) for part in path)
        self.problem = clean(problem)
        super().__init__(f"{'.'.join(self.path)}: {self.problem}" if self.path else self.problem)


class Section(BaseModel):
    """A table of a document: no unknown key, and no value of a merely similar type."""

    model_config = ConfigDict(strict=True, frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            reject_unknown(data, _keys_of(cls))
        return data


@cache
def _keys_of(section: type[Section]) -> list[str]:
    return [field.alias or name for name, field in section.model_fields.items()]


def reject_unknown(table: Mapping[str, object], known: Iterable[str]) -> None:
    known = list(known)
    for key in table:
        if key not in known:
            raise Fault([key], "unknown key" + (suggestion(key, known) or f" (known: {', '.join(known)})"))


def reject_repeats(path: Iterable[object], items: Iterable[str]) -> None:
    for item, count in Counter(items).items():
        if count > 1:
            raise Fault(path, f"{item} is listed twice")


def validate[M: BaseModel](model: type[M], data: object) -> M:
    """Raises the first `Fault`."""
    try:
        return model.model_validate(data)
    except ValidationError as invalid:
        raise fault_of(invalid.errors()[0]) from None


def fault_of(error: ErrorDetails) -> Fault:
    # A part in angle or square brackets names a branch of a union or a key's own check, not a key.
    path = [part for part in error["loc"] if not str(part).startswith(("<", "["))]
    context = error.get("ctx", {})
    if isinstance(inner := context.get("error"), Fault):
        return Fault([*path, *inner.path], inner.problem)
    if error["type"] == "missing":
        return Fault(path, "is required")
    if error["type"] in ("model_type", "dict_type"):
        return Fault(path, "must be a table of keys and values")
    problem = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    found = error["input"]
    if error["type"].endswith(("_type", "literal_error")) and _is_safe_to_quote(found, path):
        problem += f", not {json.dumps(found)}"
    return Fault(path, _PATTERN_RULES.get(context.get("pattern", ""), problem))


def _is_safe_to_quote(value: object, path: list[int | str]) -> bool:
    is_short = not isinstance(value, dict | list) and len(str(value)) <= 16
    return is_short and isinstance(value, str | int | float | None) and not {"credentials", "env"} & set(path)


def read_text(path: Path, code: str) -> str:
    try:
        with path.open("rb") as file:
            return decode_text(file.read(MAX_FILE_BYTES + 1), path, code)
    except OSError as error:
        raise Refusal(code, f"{path}: {error.strerror}") from None


def decode_text(data: bytes, name: object, code: str) -> str:
    if len(data) > MAX_FILE_BYTES:
        raise Refusal(code, f"{name}: larger than {MAX_FILE_BYTES:,} bytes")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Refusal(code, f"{name}: not UTF-8 text; save it as UTF-8") from None


def parse_toml(text: str) -> Json:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+), column (\d+)", str(error))
        found = _found_at(text, int(place[1]), int(place[2])) if place else ""
        raise Fault([], f"not valid TOML: {error}{found}") from None


class _Pairs(list[tuple[str, Any]]):
    """A JSON object before its keys are checked for repeats."""


def parse_json(text: str | bytes) -> Any:
    try:
        return _without_repeats(json.loads(text, object_pairs_hook=_Pairs), ())
    except Fault:
        raise
    except json.JSONDecodeError as error:
        problem = f"{error}{_found_at(error.doc, error.lineno, error.colno)}" if error.doc.strip() else "it is empty"
        raise Fault([], f"not valid JSON: {problem}") from None
    except (ValueError, RecursionError) as error:
        raise Fault([], f"not valid JSON: {error}") from None


def _found_at(text: str, line: int, column: int) -> str:
    """Names what a parser tripped on, if it is hard to see. The line is never quoted: it may hold a secret."""
    character = text.split("\n")[line - 1][column - 1 : column]
    if character and not character.isascii():
        return f"; found a {unicodedata.name(character, 'hidden character').lower()}"
    return f"; {_USUAL_SLIPS[character]}" if character in _USUAL_SLIPS else ""


def _without_repeats(value: Any, path: tuple[object, ...]) -> Any:
    if isinstance(value, _Pairs):
        table: Json = {}
        for key, member in value:
            if key in table:
                raise Fault([*path, key], "duplicate key")
            table[key] = _without_repeats(member, (*path, key))
        return table
    if isinstance(value, list):
        return [_without_repeats(item, (*path, index)) for index, item in enumerate(value)]
    return value
