"""Changing one key of a document that a person wrote, and nothing else of it."""

import json
from collections.abc import Mapping

import tomlkit

from runs.kernel.text import Json

_TOML, _JSON = "skill.toml", "ptc.json"


def with_setting(files: Mapping[str, str], key: str, value: object) -> dict[str, str]:
    """A bundle's files, with `key` set in the manifest file that holds its table. Comments are kept."""
    path = key.split(".")
    if _JSON in files and (_TOML not in files or path[0] not in tomlkit.parse(files[_TOML])):
        table = json.loads(files[_JSON])
        put(table, path, value)
        return {**files, _JSON: json.dumps(table, indent=2, ensure_ascii=False) + "\n"}
    document = tomlkit.parse(files.get(_TOML, ""))
    put(document, path, value)
    return {**files, _TOML: tomlkit.dumps(document)}


def put(table: Json, path: list[str], value: object) -> None:
    """None takes the key out."""
    for key in path[:-1]:
        if key not in table:
            table[key] = {}
        table = table[key]
    if value is None:
        table.pop(path[-1], None)
    else:
        table[path[-1]] = value
