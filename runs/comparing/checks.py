"""What a task may ask of a run. A check is a table with one key, its kind: `{"contains": "499"}`."""

import re
from collections.abc import Mapping
from typing import Any, TypedDict

import re2

from runs.kernel.documents.json_schema import check_schema, check_value
from runs.kernel.documents.parsing import TOOL_PATTERN, Fault, parse_json, reject_unknown
from runs.kernel.text import Json, clean, encode

Check = Json
KINDS = {
    "contains": "The answer contains",
    "matches": "The answer matches",
    "schema": "The answer fits the JSON Schema",
    "tool": "The run used the tool",
    "command": "This command passes",
}
MOST_CHECKS = 20
MOST_CHARACTERS = 20_000
_FENCED = re.compile(r"```(?:json)?[ \t]*\n(.*)\n[ \t]*```", re.DOTALL | re.IGNORECASE)
_QUIET = re2.Options()
_QUIET.log_errors = False


class Finding(TypedDict):
    passed: bool
    detail: str


def tidy(text: str) -> str:
    """So that a text is the same whichever editor or spreadsheet it has been through."""
    return clean(text).replace("\r\n", "\n").replace("\r", "\n").strip()


def parse_checks(given: object) -> list[Check]:
    """In the order of their kinds, which is that of a CSV file's columns. Raises `Fault`."""
    if not isinstance(given, list) or not all(isinstance(check, dict) and len(check) == 1 for check in given):
        raise Fault(["checks"], 'must be a list such as [{"contains": "499"}, {"tool": "read_file"}]')
    if len(given) > MOST_CHECKS:
        raise Fault(["checks"], f"a task may have at most {MOST_CHECKS}")
    for check in given:
        reject_unknown(check, KINDS)
    return [{kind: _parsed(kind, check[kind])} for kind in KINDS for check in given if kind in check]


def _parsed(kind: str, value: Any) -> Any:
    if len(encode(value)) > MOST_CHARACTERS:
        raise Fault([kind], f"is longer than {MOST_CHARACTERS:,} bytes")
    if kind == "schema":
        return _schema(value)
    if kind == "contains" and type(value) is int:
        value = str(value)
    if not isinstance(value, str) or not (text := tidy(value)):
        raise Fault([kind], "must be a text, and not an empty one")
    if kind == "tool" and not re.fullmatch(TOOL_PATTERN, text):
        raise Fault([kind], f"{text!r:.80} is not one tool's name, such as read_file")
    if kind == "matches":
        _compile(text)
    return text


def _schema(value: Any) -> Json:
    try:
        return check_schema(parse_json(value) if isinstance(value, str) else value)
    except Fault as fault:
        raise Fault(["schema", *fault.path], fault.problem) from None


def _compile(pattern: str) -> Any:
    try:
        return re2.compile(pattern, _QUIET)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise Fault(["matches"], f"not a valid pattern: {cause:.200} (RE2 has no look-around)") from None


def kind_of(check: Check) -> str:
    return next(iter(check))


def text_of(check: Check) -> str:
    """Its value, as it is typed."""
    value = check[kind_of(check)]
    return value if isinstance(value, str) else encode(value).decode()


def judge(check: Check, answer: str, calls: Mapping[str, int]) -> Finding:
    """Any check but a command."""
    kind = kind_of(check)
    wanted = check[kind]
    if kind == "contains":
        return Finding(passed=wanted.casefold() in tidy(answer).casefold(), detail="")
    if kind == "matches":
        return Finding(passed=_compile(wanted).search(tidy(answer)) is not None, detail="")
    if kind == "tool":
        return Finding(passed=bool(calls.get(wanted)), detail="")
    return _fits(wanted, tidy(answer))


def _fits(schema: Json, answer: str) -> Finding:
    fenced = _FENCED.fullmatch(answer)
    # By reference, so that no default is filled in for a property that the answer lacks.
    strict = {"$ref": "urn:planter:task", "$defs": {"task": schema | {"$id": "urn:planter:task"}}}
    try:
        check_value(strict, parse_json(fenced[1] if fenced else answer))
    except Fault as fault:
        return Finding(passed=False, detail=str(fault))
    return Finding(passed=True, detail="")
